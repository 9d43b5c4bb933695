package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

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

	supportedModels = "use a model with a byte-level BPE tokenizer, such as GPT-2, SmolLM2, Llama 3 or Qwen2"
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
	AddPrefixSpace   bool  `json:"add_prefix_space"`
	UseRegex         *bool `json:"use_regex"`
	IndividualDigits bool  `json:"individual_digits"`
	Pattern          pattern
	Behavior         string
	Invert           bool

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
	t := &Tokenizer{files: files, templates: settings.templates, named: map[string]int64{}, special: map[int64]bool{}}
	if err := t.setPreTokenizer(d.PreTokenizer); err != nil {
		return nil, err
	}
	if err := t.setNormalizer(d.Normalizer); err != nil {
		return nil, err
	}
	vocab, err := t.setModel(d.Model)
	if err != nil {
		return nil, err
	}
	if err := t.setAdded(vocab, d.AddedTokens, settings); err != nil {
		return nil, err
	}
	if err := t.setPostProcessor(d.PostProcessor); err != nil {
		return nil, err
	}
	t.bytewise = t.idsAreBytes()
	return t, nil
}

func (d *description) check() error {
	if d.Model.Type != "" && d.Model.Type != "BPE" {
		return unsupported("model", d.Model.Type)
	}
	if d.Model.ByteFallback {
		return unsupported("BPE setting", "byte_fallback")
	}
	if max(len(d.Normalizer.flatten()), len(d.PreTokenizer.flatten())) > maxStages {
		return fmt.Errorf("%s has a sequence of over %d stages", tokenizerFile, maxStages)
	}
	for _, s := range d.Decoder.flatten() {
		if s.Type != "ByteLevel" {
			return unsupported("decoder", s.Type)
		}
	}
	return nil
}

type modelJSON struct {
	Type         string
	Vocab        json.RawMessage // other types of model give it other shapes
	Merges       json.RawMessage
	Dropout      float64
	Unknown      *string `json:"unk_token"`
	Prefix       string  `json:"continuing_subword_prefix"`
	Suffix       string  `json:"end_of_word_suffix"`
	FuseUnknown  bool    `json:"fuse_unk"`
	ByteFallback bool    `json:"byte_fallback"`
	IgnoreMerges bool    `json:"ignore_merges"`
}

// setModel returns the vocabulary as the file spells it.
func (t *Tokenizer) setModel(m modelJSON) (map[string]int32, error) {
	switch {
	case m.Dropout != 0:
		return nil, unsupported("BPE setting", "dropout")
	case m.Prefix != "":
		return nil, unsupported("BPE setting", "continuing_subword_prefix")
	case m.Suffix != "":
		return nil, unsupported("BPE setting", "end_of_word_suffix")
	}
	var vocab map[string]int32
	if err := decodeJSON("the vocab of "+tokenizerFile, m.Vocab, &vocab); err != nil {
		return nil, err
	}
	t.model = &bpe{unknown: noID, fuse: m.FuseUnknown}
	t.model.mergers.New = func() any { return &merger{model: t.model, cache: map[string][]int32{}} }
	if m.IgnoreMerges {
		t.model.whole = make(map[string]int32, len(vocab))
	}
	if m.Unknown != nil {
		if id, ok := vocab[*m.Unknown]; ok {
			t.model.unknown = id
		}
	}
	if err := t.setVocabulary(vocab); err != nil {
		return nil, err
	}
	return vocab, t.model.setMerges(m.Merges, vocab)
}

func (t *Tokenizer) setVocabulary(vocab map[string]int32) error {
	if len(vocab) == 0 {
		return fmt.Errorf("%s has an empty vocab", tokenizerFile)
	}
	var size int32
	for entry, id := range vocab {
		if id < 0 || id >= maxVocabulary {
			return fmt.Errorf("the token %.40q has the id %d, outside 0 to %d", entry, id, maxVocabulary-1)
		}
		size = max(size, id+1)
	}
	t.tokens = make([]string, size)
	for b := range t.model.byteIDs {
		t.model.byteIDs[b] = noID
	}
	for entry, id := range vocab {
		if t.tokens[id] != "" {
			return fmt.Errorf("two tokens in %s have the id %d", tokenizerFile, id)
		}
		text, spelled := unspell(entry)
		t.tokens[id] = text
		if spelled && len(text) == 1 {
			t.model.byteIDs[text[0]] = id
		}
		if spelled && t.model.whole != nil {
			t.model.whole[text] = id
		}
	}
	return nil
}

// readMerges accepts both ["a b", ...] and [["a", "b"], ...].
func readMerges(raw json.RawMessage) ([][]string, error) {
	var pairs [][]string
	if opening, _, _ := bytes.Cut(raw, []byte(`"`)); bytes.Count(opening, []byte("[")) > 1 {
		err := decodeJSON("the merges of "+tokenizerFile, raw, &pairs)
		return pairs, err
	}
	var lines []string
	err := decodeJSON("the merges of "+tokenizerFile, raw, &lines)
	for _, line := range lines {
		if !strings.HasPrefix(line, "#version") {
			pairs = append(pairs, strings.Split(line, " "))
		}
	}
	return pairs, err
}

func (b *bpe) setMerges(raw json.RawMessage, vocab map[string]int32) error {
	pairs, err := readMerges(raw)
	if err != nil {
		return err
	}
	b.merges = make(map[pair]merge, len(pairs))
	for rank, parts := range pairs {
		if len(parts) != 2 {
			return fmt.Errorf("merge %d of %s has %d parts, not 2", rank+1, tokenizerFile, len(parts))
		}
		left, hasLeft := vocab[parts[0]]
		right, hasRight := vocab[parts[1]]
		id, hasJoined := vocab[parts[0]+parts[1]]
		if !hasLeft || !hasRight || !hasJoined {
			return fmt.Errorf("merge %d of %s, %.40q, needs a token that the vocab lacks", rank+1, tokenizerFile, parts)
		}
		b.merges[pairOf(left, right)] = merge{int32(rank), id}
	}
	return nil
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
