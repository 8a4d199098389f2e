"""The first step to a plan: results become the rows and arrays that the engine takes."""
