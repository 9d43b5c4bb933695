// Package manual has only tests, which check README.md and docs/*.md against the library.
//
// Every block of Go must compile:
//
//   - One that starts with a package clause is a whole program. If the comment <!-- output --> and a
//     block of text follow it, the program is run and must print that.
//   - Any other holds declarations or statements. Those of a page share one package, with the imports that
//     they need. Statements are in a function that returns an error, and see the variables of earlier blocks.
//   - A page may use the variables s, g, x, y, loss, p, model, opt, device and err without declaring
//     them. It declares anything else out of sight, in a comment from a line "<!-- go" to a line "-->".
//
// In the text, a name such as tensor.Run in backquotes must exist, and so must the file and heading
// of a relative link. In the column "Slate" of pytorch.md, all that is in backquotes must compile or be a method of Tensor.
//
// The column "Packages" of architecture.md must list every package, each before those that it imports.
package manual
