"""Looking at clouds: a page in the browser, or a picture."""
