"""What pictures show, as arrays. Matplotlib and the page both draw these, so they agree."""
