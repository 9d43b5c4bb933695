// Command program stands for a command or an example. It prints the files that three calls are blamed on.
package main

import (
	"fmt"
	"path"

	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/site/testdata/application"
	"github.com/slate/slate/internal/site/testdata/library"
	"github.com/slate/slate/internal/site/testdata/program/part"
)

func main() {
	for _, s := range []site.Site{library.Deep(1), part.Call(), application.Call()} {
		file, _ := s.Position()
		fmt.Print(path.Base(file), " ")
	}
}
