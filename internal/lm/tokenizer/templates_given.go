package tokenizer

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"

	"github.com/slate/slate/internal/files"
	"github.com/slate/slate/internal/lm/config"
)

// TemplateFiles lists the files that may hold a chat template that is ever chosen.
func TemplateFiles() []string {
	return []string{configFile, templateFile, namedTemplateFile(config.ToolTemplate)}
}

func namedTemplateFile(name string) string { return config.TemplateFolder + "/" + name + ".jinja" }

// LoadChatTemplates returns the chat templates of the model in dir, whatever its tokenizer is.
func LoadChatTemplates(dir string) (map[string]string, error) {
	const maxBytes = 64 << 20
	contents, err := readNamedTemplates(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{configFile, templateFile} {
		if content, err := files.Read(filepath.Join(dir, name), maxBytes); err == nil {
			contents[name] = content
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	s, err := readSettings(contents)
	if err != nil {
		return nil, err
	}
	return s.templates, nil
}

// WithChatTemplates returns the tokenizer with other chat templates in place of all its own.
// They go into files of their own, which here and in transformers win over tokenizer_config.json.
func (t *Tokenizer) WithChatTemplates(templates map[string]string) *Tokenizer {
	other := *t
	other.files, other.templates = maps.Clone(t.files), map[string]string{}
	maps.DeleteFunc(other.files, func(name string, _ []byte) bool { return name == templateFile || config.IsNamedTemplate(name) })
	for name, source := range templates {
		file := namedTemplateFile(name)
		if name == config.DefaultTemplate {
			file = templateFile
		}
		if file == templateFile || config.IsNamedTemplate(file) { // a name may be anything, and is not let out of the folder
			other.files[file], other.templates[name] = []byte(source), source
		}
	}
	return &other
}
