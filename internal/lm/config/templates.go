package config

import (
	"path"
	"path/filepath"
	"strings"
)

// The names of the chat templates that are ever chosen.
const (
	DefaultTemplate = "default"
	ToolTemplate    = "tool_use" // for a chat that has tools
)

const (
	// TemplateFolder holds a model's chat templates other than the default, each as NAME.jinja.
	TemplateFolder = "additional_chat_templates"
	// MaxNamedTemplates limits their number.
	MaxNamedTemplates = 64
)

// IsNamedTemplate reports whether a path with slashes, within a model's folder, is that of a template in [TemplateFolder].
func IsNamedTemplate(name string) bool {
	matches, _ := path.Match(TemplateFolder+"/[^./]*.jinja", name) // the pattern is valid
	return matches && !strings.Contains(name, `\`) && filepath.IsLocal(name)
}
