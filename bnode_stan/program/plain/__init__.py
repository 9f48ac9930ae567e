"""A model as a Stan user would write it. It has the tuned program's posterior, without its devices for speed."""
