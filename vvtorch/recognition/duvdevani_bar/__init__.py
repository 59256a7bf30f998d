"""The recognizers of Duvdevani-Bar, Edelman, Howell and Buxton (1998)."""
