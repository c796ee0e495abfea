"""integrity.py FOLDER: finds changed files that no longer compile, and imports that no longer resolve.

The patched project is the current folder, and none of it is run. FOLDER has `request.json`, and under `before/` what
the changed files were. The findings go in its `report.json`.
"""

import ast
import json
import os
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

MAX_BYTES = 16 << 20
MAX_FINDINGS = 200
# Stands for all names, in a module whose names cannot be known.
ANY = "*"
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# A module's path less `.py`, and perhaps a name in it.
Import = tuple[PurePosixPath, str | None]


class Project:
    """The project as it is, or with `replaced` in place of some files, where None is no file."""

    def __init__(self, files: set[str], replaced: dict[str, Path | None], roots: list[str]) -> None:
        self.paths = {name: Path(name) for name in files if name not in replaced}
        self.paths.update((name, path) for name, path in replaced.items() if path)
        self.folders = {folder for name in self.paths for folder in PurePosixPath(name).parents}
        self.roots = [PurePosixPath(root) for root in roots]
        self.defined: dict[PurePosixPath, set[str]] = {}

    def source(self, name: str) -> bytes:
        path = self.paths[name]
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise OSError(f"it is no file of at most {MAX_BYTES >> 20} MiB")
        return path.read_bytes()

    def compile_error(self, name: str) -> str | None:
        try:
            compile(self.source(name), name, "exec", dont_inherit=True)
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return str(error) or type(error).__name__
        return None

    def parse(self, name: str) -> ast.Module | None:
        try:
            return ast.parse(self.source(name))
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
            return None

    def file_of(self, module: PurePosixPath) -> str | None:
        return next((name for name in (str(module / "__init__.py"), f"{module}.py") if name in self.paths), None)

    def has(self, module: PurePosixPath) -> bool:
        return self.file_of(module) is not None or module in self.folders

    def locate(self, name: str, module: str, level: int, other: "Project") -> PurePosixPath | None:
        """None for a module that is not the project's, before the patch or after it."""
        parts, above = [part for part in module.split(".") if part], PurePosixPath(name).parents
        if level:
            return above[level - 1].joinpath(*parts) if level <= len(above) else None
        if parts[0] in sys.stdlib_module_names:
            return None
        own = (root for root in self.roots if self.file_of(root / parts[0]) or other.file_of(root / parts[0]))
        return next((root.joinpath(*parts) for root in own), None)

    def names(self, module: PurePosixPath) -> set[str]:
        if module not in self.defined:
            # It is there already when a cycle of imports comes back to it.
            self.defined[module] = found = set()
            name = self.file_of(module)
            tree = self.parse(name) if name else None
            found.update(self.bound(name, tree) if name and tree else [ANY] if name else [])
        return self.defined[module]

    def bound(self, name: str, tree: ast.Module) -> Iterator[str]:
        yield from ("__doc__", "__file__", "__name__", "__path__")
        for node in ast.walk(tree):
            if isinstance(node, ast.Global):
                yield from node.names
        pending: list[ast.AST] = [tree]
        while pending:
            node = pending.pop()
            if isinstance(node, SCOPES):
                yield ANY if node.name == "__getattr__" else node.name
                continue
            pending.extend(ast.iter_child_nodes(node))
            if isinstance(node, ast.Name) and (isinstance(node.ctx, ast.Store) or node.id == "globals"):
                yield ANY if node.id == "globals" else node.id
            elif isinstance(node, ast.alias) and node.name != "*":
                yield node.asname or node.name.split(".")[0]
            elif isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                module = self.locate(name, node.module or "", node.level, self)
                yield from list(self.names(module)) if module else [ANY]

    def lacks_its_dot(self, name: str, node: ast.ImportFrom, other: "Project") -> bool:
        """Whether it names a module beside it in a package, and no library that the other side imports."""
        package, first = PurePosixPath(name).parent, (node.module or "").split(".")[0]
        if node.level or first in sys.stdlib_module_names or str(package / "__init__.py") not in self.paths:
            return False
        word = first.encode()
        use = re.compile(rb"^[ \t]*(?:from|import) +%s\b" % re.escape(word), re.MULTILINE)
        is_beside = self.file_of(package / first) is not None
        return is_beside and not any(mentions(other, it, {word}) and use.search(other.source(it)) for it in other.paths)

    def unresolved(self, name: str, other: "Project") -> Iterator[tuple[Import, int]]:
        tree = self.parse(name)
        for node in needed_imports(tree) if tree else []:
            for alias in node.names:
                if isinstance(node, ast.Import):
                    module, member = self.locate(name, alias.name, 0, other), None
                else:
                    module, member = self.locate(name, node.module or "", node.level, other), alias.name
                if module is None and isinstance(node, ast.ImportFrom) and self.lacks_its_dot(name, node, other):
                    yield (PurePosixPath(node.module or ""), None), node.lineno
                elif module and not self.has(module):
                    yield (module, None), node.lineno
                elif module and member and member != "*" and not self.has(module / member):
                    if not {member, ANY} & self.names(module):
                        yield (module, member), node.lineno


def needed_imports(tree: ast.Module) -> Iterator[ast.Import | ast.ImportFrom]:
    """All but those whose failure is expected."""
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node
        optional: list[ast.stmt] = []
        if isinstance(node, ast.Try) and any(catches_imports(handler.type) for handler in node.handlers):
            optional = node.body
        elif isinstance(node, ast.With) and any(catches_imports(item.context_expr) for item in node.items):
            optional = node.body
        pending.extend(child for child in ast.iter_child_nodes(node) if child not in optional)


def catches_imports(clause: ast.expr | None) -> bool:
    caught = [node.id for node in ast.walk(clause) if isinstance(node, ast.Name)] if clause else ["Exception"]
    return bool({"ImportError", "ModuleNotFoundError", "Exception"}.intersection(caught))


def lost_words(before: Project, after: Project, changed: list[str]) -> set[bytes]:
    """A file that has none of these cannot have lost an import."""
    words: set[str] = set()
    for name in filter(before.paths.__contains__, changed):
        path = PurePosixPath(name)
        module = path.parent if path.stem == "__init__" else path.with_suffix("")
        words |= {module.name} if name not in after.paths else set()
        words |= {"import" if word == ANY else word for word in before.names(module) - after.names(module)}
    return {word.encode(errors="surrogateescape") for word in words}


def mentions(project: Project, name: str, words: set[bytes]) -> bool:
    try:
        return any(map(project.source(name).__contains__, words))
    except OSError:
        return False


def findings(folder: Path) -> Iterator[str]:
    request = json.loads((folder / "request.json").read_text())
    changed: list[str] = request["changed"]
    roots: list[str] = request["roots"]
    walked = (os.path.normpath(os.path.join(top, name)) for top, _, names in os.walk(".") for name in names)
    files = {name for name in walked if name.endswith(".py")}
    originals = {name: folder / "before" / name for name in changed}
    before = Project(files, {name: path if path.is_file() else None for name, path in originals.items()}, roots)
    after = Project(files, {}, roots)

    for name in filter(files.__contains__, changed):
        if (error := after.compile_error(name)) and not (name in before.paths and before.compile_error(name)):
            yield f"{name} does not compile: {error}"
    words = lost_words(before, after, changed)
    suspects = sorted({*changed, *(name for name in files if words and mentions(after, name, words))})
    known = {lost for name in suspects if name in before.paths for lost, _ in before.unresolved(name, after)}
    for name in filter(files.__contains__, suspects):
        for (module, member), line in after.unresolved(name, before):
            if (module, member) not in known:
                yield f"{name}:{line}: {module} has no `{member}`" if member else f"{name}:{line}: there is no module {module}"


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")
    found = [line.encode(errors="replace").decode()[:500] for line in dict.fromkeys(findings(folder))]
    print("\n".join(found) or "Each changed file compiles, and no import is lost.")
    (folder / "report.json").write_text(json.dumps(found[:MAX_FINDINGS]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
