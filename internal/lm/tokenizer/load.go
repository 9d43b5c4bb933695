package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/slate/slate/internal/files"
)

const (
	maxFileBytes     = 128 << 20
	maxSettingsBytes = 64 << 20
	// An object or an item of JSON takes far more memory once it is decoded than the few bytes that spell it.
	maxBraces, maxCommas = 1 << 18, 1 << 23
	// maxVocabulary limits the ids, which index tables.
	maxVocabulary = 1 << 22
	// maxStages limits a sequence of normalizers or pre-tokenizers.
	maxStages          = 64
	maxAddedTokenBytes = 1 << 10

	supportedModels = "use a model whose tokenizer is BPE or WordPiece, such as Llama, Qwen, Gemma or BERT"
)

func unsupported(setting, value string) error {
	return fmt.Errorf("the %s %.80q is not supported: %s", setting, value, supportedModels)
}

// Load reads the [Files] in a model's folder.
func Load(dir string) (*Tokenizer, error) {
	contents, err := readNamedTemplates(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range Files() {
		content, err := readFile(dir, name)
		switch {
		case err == nil:
			contents[name] = content
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		case name == tokenizerFile:
			return nil, fmt.Errorf("%s has no %s (%w): transformers writes one with AutoTokenizer's save_pretrained", dir, name, fs.ErrNotExist)
		}
	}
	t, err := Parse(contents)
	if err != nil {
		return nil, fmt.Errorf("the tokenizer in %s: %w", dir, err)
	}
	return t, nil
}

func readFile(dir, name string) ([]byte, error) {
	path, limit := filepath.Join(dir, name), int64(maxSettingsBytes)
	if name == tokenizerFile {
		limit = maxFileBytes
	}
	content, err := files.Read(path, limit)
	if bytes.Count(content, []byte("{")) > maxBraces || bytes.Count(content, []byte(",")) > maxCommas {
		return nil, fmt.Errorf("%s has over %d braces or %d commas, too many for a tokenizer", path, maxBraces, maxCommas)
	}
	return content, err
}

// description is tokenizer.json. Its truncation and padding say how to batch texts, and are not read.
type description struct {
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    *stage       `json:"normalizer"`
	PreTokenizer  *stage       `json:"pre_tokenizer"`
	PostProcessor *stage       `json:"post_processor"`
	Decoder       *stage       `json:"decoder"`
	Model         modelJSON    `json:"model"`
}

// stage has the fields of every supported normalizer, pre-tokenizer, post-processor and decoder.
type stage struct {
	Type                                             string
	Normalizers, Pretokenizers, Processors, Decoders []*stage

	StripLeft        bool  `json:"strip_left"`
	StripRight       bool  `json:"strip_right"`
	AddPrefixSpace   *bool `json:"add_prefix_space"`
	UseRegex         *bool `json:"use_regex"`
	IndividualDigits bool  `json:"individual_digits"`
	Pattern          pattern
	Behavior         string
	Invert           bool

	Content, Prepend, Replacement, Prefix string
	PrependScheme                         string `json:"prepend_scheme"`
	Split                                 *bool
	Start, Stop                           int
	Cleanup, Lowercase                    bool
	CleanText                             bool  `json:"clean_text"`
	HandleChinese                         bool  `json:"handle_chinese_chars"`
	StripAccents                          *bool `json:"strip_accents"`

	Single        []struct{ SpecialToken, Sequence *struct{ ID string } }
	SpecialTokens map[string]struct{ IDs []int64 } `json:"special_tokens"`
	Cls, Sep      namedID
}

// namedID is a token written as [text, id].
type namedID struct{ id int64 }

func (n *namedID) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{new(string), &n.id})
}

// flatten replaces sequences by their members.
func (s *stage) flatten() []*stage {
	if s == nil {
		return nil
	}
	if s.Type != "Sequence" {
		return []*stage{s}
	}
	var flat []*stage
	for _, member := range slices.Concat(s.Normalizers, s.Pretokenizers, s.Processors, s.Decoders) {
		flat = append(flat, member.flatten()...)
	}
	return flat
}

func decodeJSON[T any](name string, content []byte, into *T) error {
	if err := json.Unmarshal(bytes.TrimPrefix(content, []byte("\uFEFF")), into); err != nil {
		return fmt.Errorf("%s is not valid: %w: download or save it again", name, err)
	}
	return nil
}

// Parse is Load for files in memory, by name. It keeps the map.
func Parse(files map[string][]byte) (*Tokenizer, error) {
	var d description
	if err := decodeJSON(tokenizerFile, files[tokenizerFile], &d); err != nil {
		return nil, err
	}
	settings, err := readSettings(files)
	if err != nil {
		return nil, err
	}
	if err := d.check(); err != nil {
		return nil, err
	}
	t := &Tokenizer{files: files, templates: settings.templates, named: map[string]addedToken{}, special: map[int64]bool{}}
	if err := t.setPreTokenizer(d.PreTokenizer); err != nil {
		return nil, err
	}
	if err := t.setNormalizer(d.Normalizer); err != nil {
		return nil, err
	}
	vocab, err := t.setModel(d.Model, d.isByteLevel())
	if err != nil {
		return nil, err
	}
	if err := t.setAdded(vocab, d.AddedTokens, settings); err != nil {
		return nil, err
	}
	if err := t.setDecoder(d.Decoder, d.isByteLevel()); err != nil {
		return nil, err
	}
	if err := t.setPostProcessor(d.PostProcessor); err != nil {
		return nil, err
	}
	t.bytewise = t.idsAreBytes()
	return t, nil
}

// isByteLevel reports whether the vocabulary spells bytes, and not characters.
func (d *description) isByteLevel() bool {
	return slices.ContainsFunc(d.PreTokenizer.flatten(), func(s *stage) bool { return s.Type == "ByteLevel" })
}

func (d *description) check() error {
	if max(len(d.Normalizer.flatten()), len(d.PreTokenizer.flatten()), len(d.Decoder.flatten())) > maxStages {
		return fmt.Errorf("%s has a sequence of over %d stages", tokenizerFile, maxStages)
	}
	if max(growth(slices.Concat(d.Normalizer.flatten(), d.PreTokenizer.flatten())), growth(d.Decoder.flatten())) > maxGrowth {
		return fmt.Errorf("the replacements in %s could make a text over %d times longer", tokenizerFile, maxGrowth)
	}
	return d.Model.check(d.isByteLevel())
}

func (t *Tokenizer) setPostProcessor(root *stage) error {
	for _, s := range root.flatten() {
		var prefix, suffix []int64
		switch s.Type {
		case "ByteLevel": // it changes only offsets
		case "RobertaProcessing", "BertProcessing":
			prefix, suffix = []int64{s.Cls.id}, []int64{s.Sep.id}
		case "TemplateProcessing":
			var err error
			if prefix, suffix, err = s.affixes(); err != nil {
				return err
			}
		default:
			return unsupported("post_processor", s.Type)
		}
		t.prefix, t.suffix = append(prefix, t.prefix...), append(t.suffix, suffix...)
	}
	for _, id := range slices.Concat(t.prefix, t.suffix) {
		if id < 0 || id >= int64(t.Size()) {
			return fmt.Errorf("the post_processor adds the id %d, which the vocab lacks", id)
		}
	}
	return nil
}

func (s *stage) affixes() (prefix, suffix []int64, err error) {
	texts := 0
	for _, item := range s.Single {
		if item.SpecialToken == nil {
			texts++
			prefix, suffix = suffix, nil
			continue
		}
		token, ok := s.SpecialTokens[item.SpecialToken.ID]
		if !ok {
			return nil, nil, fmt.Errorf("the post_processor does not define its token %.40q", item.SpecialToken.ID)
		}
		if suffix = append(suffix, token.IDs...); len(suffix) > maxStages {
			return nil, nil, fmt.Errorf("the post_processor adds over %d tokens", maxStages)
		}
	}
	if texts != 1 {
		return nil, nil, fmt.Errorf("a post_processor that holds the text %d times is not supported", texts)
	}
	return prefix, suffix, nil
}
