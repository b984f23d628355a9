"""A contract for import-linter, which `pyproject.toml` uses."""

from pathlib import Path

from importlinter.contracts.forbidden import ForbiddenContract


class ForbiddenWhenLoaded(ForbiddenContract):
    """As `forbidden`, but it allows an import within a function, since it runs only when needed."""

    def check(self, graph, verbose):
        for importer in [name for name in graph.modules if name.startswith("spacy_ctxemb")]:
            lines = _source_of(importer).read_text().splitlines()
            for imported in list(graph.find_modules_directly_imported_by(importer)):
                uses = graph.get_import_details(importer=importer, imported=imported)
                if all(lines[use["line_number"] - 1].startswith(" ") for use in uses):
                    graph.remove_import(importer=importer, imported=imported)
        return super().check(graph, verbose)


def _source_of(module):
    path = Path(__file__).parents[1].joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
