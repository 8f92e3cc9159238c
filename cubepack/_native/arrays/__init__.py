"""Reading any library's arrays into views, and the rules that hold for any kernel's."""
