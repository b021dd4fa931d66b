"""Sphinx settings. The build needs no network."""

import skbm

project = "skbm"
release = skbm.__version__
copyright = "the skbm developers"

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
templates_path = ["_templates"]
default_role = "literal"
html_theme = "furo"
html_title = f"skbm {release}"

myst_heading_anchors = 2
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "download_all_examples": False,
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
}

#: Inherited from scikit-learn, whose manual their docstrings link into.
NOT_OURS = ("get_metadata_routing", "set_callbacks", "set_output", "_request")


def skip_member(app, what, name, member, skip, options):
    return True if name.endswith(NOT_OURS) or name in ("count", "index") else None


def as_plain_text(app, environment, node, text):
    """The inherited `score` refers to a section of scikit-learn's manual."""
    return text if node["reftarget"] in ("accuracy_score", "r2_score") else None


def setup(app):
    app.connect("autodoc-skip-member", skip_member)
    app.connect("missing-reference", as_plain_text)
