// Package part stands for a package below a program's folder.
package part

import (
	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/site/testdata/library"
)

// Call calls the library.
func Call() site.Site { return library.Deep(1) }
