package tokenizer

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slate/slate/internal/files"
	"github.com/slate/slate/internal/lm/config"
)

const maxNamedTemplateBytes = 1 << 20

func namedTemplateFiles(files map[string][]byte) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return !config.IsNamedTemplate(name) })
}

func readNamedTemplates(dir string) (map[string][]byte, error) {
	contents, folder := map[string][]byte{}, filepath.Join(dir, config.TemplateFolder)
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		return contents, nil //nolint:nilerr // most models have no such folder
	}
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		name := config.TemplateFolder + "/" + entry.Name()
		if !config.IsNamedTemplate(name) {
			continue
		}
		if len(contents) == config.MaxNamedTemplates {
			return nil, fmt.Errorf("%s has over %d templates: remove some", folder, config.MaxNamedTemplates)
		}
		if contents[name], err = files.Read(filepath.Join(dir, name), maxNamedTemplateBytes); err != nil {
			return nil, err
		}
	}
	return contents, err
}

// readTemplates takes the configuration's one template, or its list of named ones, unless a file holds the default.
func readTemplates(files map[string][]byte, file settingsFile) (map[string]string, error) {
	templates, source := map[string]string{}, string(files[templateFile])
	if _, ok := files[templateFile]; !ok && field(file, "chat_template", &source) != nil && field(file, "chat_template", &templates) != nil {
		var list []struct{ Name, Template string }
		if err := field(file, "chat_template", &list); err != nil {
			return nil, err
		}
		for _, entry := range list {
			templates[entry.Name] = entry.Template
		}
	}
	if source != "" {
		templates[config.DefaultTemplate] = source
	}
	for _, name := range namedTemplateFiles(files) {
		templates[strings.TrimSuffix(path.Base(name), ".jinja")] = string(files[name])
	}
	return templates, nil
}
