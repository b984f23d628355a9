"""The scripts that the workflows in `project.yml` run."""
