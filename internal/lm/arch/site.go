package arch

import "github.com/slate/slate/internal/site"

// The command's errors and reports name the lines of this package, as they would a user's.
func init() { site.PartOfProgram() }
