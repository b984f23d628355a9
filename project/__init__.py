"""The scripts behind the manual's figures, and the steps of the workflows in `project.yml`."""
