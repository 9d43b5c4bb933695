package tokenizer

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/internal/testenv"
)

const tiny = `{
  "added_tokens": [{"id": 5, "content": "<s>", "special": true}],
  "normalizer": null, "post_processor": null, "decoder": null,
  "pre_tokenizer": {"type": "ByteLevel"},
  "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "aa": 2, "aaaa": 3, "Ġ": 4}, "merges": ["a a", "aa aa"]}
}`

func parseTiny(others map[string]string) (*Tokenizer, error) {
	files := map[string][]byte{tokenizerFile: []byte(tiny)}
	for name, content := range others {
		files[name] = []byte(content)
	}
	return Parse(files)
}

func TestAWordOfAMillionLetters(t *testing.T) {
	testenv.Unhurried(t)
	got := testenv.Must(testenv.Must(parseTiny(nil)).Encode(strings.Repeat("a", 1_000_003)))
	if want := append(slices.Repeat([]int64{3}, 250_000), 2, 0); !slices.Equal(got, want) {
		t.Errorf("%d tokens that end in %v", len(got), got[len(got)-3:])
	}
}

func TestWhatIsNotSupportedIsRefusedByName(t *testing.T) {
	for _, c := range []struct{ old, replacement, want string }{
		{`"BPE"`, `"Unigram"`, `model "Unigram"`},
		{`"BPE"`, `"BPE", "byte_fallback": true`, "byte_fallback"},
		{`"BPE"`, `"BPE", "dropout": 0.1`, "dropout"},
		{`"BPE"`, `"BPE", "end_of_word_suffix": "</w>"`, "end_of_word_suffix"},
		{`"BPE"`, `"BPE", "continuing_subword_prefix": "##"`, "continuing_subword_prefix"},
		{`"ByteLevel"`, `"UnicodeScripts"`, `pre_tokenizer "UnicodeScripts"`},
		{`"normalizer": null`, `"normalizer": {"type": "Replace", "pattern": {"Regex": "a"}}`, "regular expression"},
		{`"normalizer": null`, `"normalizer": {"type": "Replace", "pattern": {"String": "a"}, "content": "` + strings.Repeat("a", 65) + `"}`, "times longer"},
		{`"ByteLevel"`, `"Sequence", "pretokenizers": [{"type": "ByteLevel"}, {"type": "Digits"}]`, "Digits after ByteLevel"},
		{`"ByteLevel"`, `"Split", "pattern": {"Regex": "[a&&b]"}`, `"&&"`},
		{`"ByteLevel"`, `"Split", "pattern": {"Regex": "(a"}`, `pattern "(a"`},
		{`"normalizer": null`, `"normalizer": {"type": "Precompiled"}`, `normalizer "Precompiled"`},
		{`"decoder": null`, `"decoder": {"type": "WordPiece"}`, `decoder "WordPiece"`},
		{`"post_processor": null`, `"post_processor": {"type": "New"}`, `post_processor "New"`},
		{`"post_processor": null`, `"post_processor": {"type": "BertProcessing", "cls": ["x", 9], "sep": ["a", 0]}`, "the id 9"},
		{`"a a"`, `"a b"`, "merge 1"},
		{`"b": 1`, `"b": 2000000000`, "outside 0 to"},
		{`"b": 1`, `"b": 0`, "have the id 0"},
		{`"model"`, `model`, "tokenizer.json is not valid"},
	} {
		_, err := parseTiny(map[string]string{tokenizerFile: strings.Replace(tiny, c.old, c.replacement, 1)})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.replacement, err, c.want)
		}
	}
	if _, err := Load(t.TempDir()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an empty folder gave %v", err)
	}
}

func TestSettingsInOldAndNewForms(t *testing.T) {
	for name, files := range map[string]map[string]string{
		"strings": {configFile: `{"eos_token": "</s>", "bos_token": null, "chat_template": "T"}`},
		"objects": {configFile: `{"eos_token": {"__type": "AddedToken", "content": "</s>"},
			"chat_template": [{"name": "tool_use", "template": "U"}, {"name": "default", "template": "T"}]}`},
		"the map beside an old file": {
			configFile: `{"eos_token": "<s>", "chat_template": "U"}`, specialFile: `{"eos_token": {"content": "</s>"}}`, templateFile: "T",
		},
		"the map beside a new file": {
			configFile:  `{"eos_token": "</s>", "added_tokens_decoder": {"6": {"content": "</s>"}}, "extra_special_tokens": {}}`,
			specialFile: `{"eos_token": "<s>", "additional_special_tokens": ["<s>"]}`, templateFile: "T",
		},
	} {
		tok := testenv.Must(parseTiny(files))
		eos, _ := tok.EOS()
		if ids := testenv.Must(tok.Encode("b</s><s>")); eos != 6 || !slices.Equal(ids, []int64{1, 6, 5}) || !tok.IsSpecial(6) || tok.IsSpecial(1) {
			t.Errorf("%s: the EOS is %d, and the ids are %v", name, eos, ids)
		}
		if tok.ChatTemplates()[config.DefaultTemplate] != "T" || !maps.Equal(tok.NamedTokens(), map[string]string{"eos_token": "</s>"}) {
			t.Errorf("%s: the template is %q, with %v", name, tok.ChatTemplates()[config.DefaultTemplate], tok.NamedTokens())
		}
	}
}

func TestSavedTokenizersLoadAsThemselves(t *testing.T) {
	for _, tok := range []*Tokenizer{Bytes(), testenv.Must(parseTiny(map[string]string{templateFile: "T"}))} {
		dir := t.TempDir()
		if err := tok.Save(dir); err != nil {
			t.Fatal(err)
		}
		if loaded := testenv.Must(Load(dir)); loaded.Fingerprint() != tok.Fingerprint() || loaded.IsBytes() != tok.IsBytes() {
			t.Errorf("the tokenizer of %d tokens changed", tok.Size())
		}
	}
}

func TestStreamHoldsBackPartsOfCharacters(t *testing.T) {
	stream := Bytes().NewStream()
	var got []string
	for _, id := range []int64{'a', 0xE2, 0x82, 256, -1, 0xAC, 0xF0, 0x9F, 'b', 0xFF, 0xC3} {
		got = append(got, stream.Next(id))
	}
	got = append(got, stream.Flush(), stream.Flush())
	if want := []string{"a", "", "", "", "", "€", "", "", "\ufffdb", "\ufffd", "", "\ufffd", ""}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(tiny), []byte(`{"eos_token": {"content": " ", "lstrip": true, "rstrip": true}}`), "aaa  b<s> \xff")
	f.Add(Bytes().files[tokenizerFile], []byte(bytesConfig), "é")
	f.Add([]byte(strings.Replace(tiny, `{"type": "ByteLevel"}`,
		`{"type": "Sequence", "pretokenizers": [{"type": "Split", "pattern": {"Regex": "a*"}}, {"type": "ByteLevel"}]}`, 1)), []byte("{}"), "ab\xffa")
	f.Add([]byte(strings.Replace(tiny, `"ByteLevel"`, `"Metaspace", "replacement": "Ġ", "prepend_scheme": "first"`, 1)), []byte("{}"), "a b\xffé")
	f.Fuzz(func(t *testing.T, description, config []byte, text string) {
		tok, err := Parse(map[string][]byte{tokenizerFile: description, configFile: config})
		if err != nil {
			return
		}
		ids, _ := tok.Encode(text)
		for _, id := range ids {
			if id < 0 || id >= int64(tok.Size()) {
				t.Fatalf("the id %d is outside the vocabulary of %d", id, tok.Size())
			}
		}
	})
}
