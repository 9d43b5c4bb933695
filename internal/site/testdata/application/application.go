// Package application stands for code that a command keeps outside its own folder.
package application

import (
	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/site/testdata/library"
)

func init() { site.PartOfProgram() }

// Call calls the library.
func Call() site.Site { return library.Deep(1) }
