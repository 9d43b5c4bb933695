// Package lm is the root of the language-model code behind the slate command: models, tokenizers,
// data, training and generation. All of it is written on Slate's public packages, as a user's would be.
package lm

import "embed"

// Source is the Go source of the packages below this one. The command trains on it when given no data.
//
//go:embed */*.go
var Source embed.FS
