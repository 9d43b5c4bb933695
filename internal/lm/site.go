package lm

import "github.com/slate/slate/internal/site"

// The command's errors and reports name the lines of the model and the trainer, as they would a user's.
func init() { site.PartOfProgram() }
