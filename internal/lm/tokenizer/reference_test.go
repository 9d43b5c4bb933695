package tokenizer

import (
	_ "embed"
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/internal/lm/hub/hubtest"
	"github.com/slate/slate/internal/testenv"
)

//go:embed testdata/reference.py
var referenceProgram string

var fragments = []string{
	"the", " quick", " Brown", "fox", "Hello World", "ing", " testing", "don't", "I'LL", "we're", "'S", "'ſ", "'", "''ve",
	" ", "  ", "       ", "\t", "\n", "\n\n", "\r\n", " \n ", "\u00a0", "\u3000", "\u2028", "\u0085", "\u200b", "\v", "\x1c", "\x00", "\x04",
	"1", "42", "1234567", "3.14", "٣٤٥", "½", "Ⅷ", "²", ".", "...", "?!\n", "—", "$", "_", "™", "ﬁ", "İ", "ΟΔΟΣ", "ß",
	"func main() {\n\tx := a[i] + 1\n}", "def f(x):\n    return x**2\n", "https://example.com/a?b=c", "snake_case", "CamelCase",
	"😀", "👩‍👩‍👧", "🇯🇵", "❤️", "漢字", "日本語のテキスト。", "한국어", "\u1112\u1161\u11ab", "Привет", "مرحبا", "नमस्ते", "ไทย",
	"é", "e\u0301", "a\u0323\u0307", "Å", "\ufffd", "\ufeff", "o" + strings.Repeat("\u0301\u0323", 20),
	"<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|im", "<|endoftext", "<mask>", "<sep>", "▁", "<0x41>", "##ing", "[SEP]",
}

// variedTexts returns the same texts each time.
func variedTexts(n int) []string {
	random := rand.New(rand.NewPCG(1, 2))
	texts := []string{""}
	for len(texts) < n {
		var text strings.Builder
		for range 1 + random.IntN(25) {
			switch fragment := fragments[random.IntN(len(fragments))]; random.IntN(20) {
			case 0:
				text.WriteString(strings.Repeat(fragment, random.IntN(12)))
			case 1:
				text.WriteRune(random.Int32N(0x530))
			default:
				text.WriteString(fragment)
			}
		}
		texts = append(texts, text.String())
	}
	return texts
}

func writeTexts(t *testing.T, texts []string) string {
	path := filepath.Join(t.TempDir(), "texts.json")
	if err := os.WriteFile(path, testenv.Must(json.Marshal(texts)), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func compareWithTokenizers(t *testing.T, dirs ...string) {
	testenv.Long(t)
	texts := variedTexts(1000)
	var want []struct {
		IDs    [][]int64
		Halves []string
	}
	output := testenv.RunPython(t, referenceProgram, append([]string{writeTexts(t, texts)}, dirs...)...)
	if err := json.Unmarshal(output, &want); err != nil {
		t.Fatal(err)
	}
	for d, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			tok := testenv.Must(Load(dir))
			for i, text := range texts {
				ids := testenv.Must(tok.Encode(text))
				if !slices.Equal(ids, want[d].IDs[i]) {
					t.Fatalf("%+q:\n got %v\nwant %v", text, ids, want[d].IDs[i])
				}
				// tokenizers decodes an added token as it is after normalizing. Under byte
				// fallback, it loses a whole run of bytes if the last character among them is cut short.
				half := tok.Decode(ids[:len(ids)/2])
				if lost := len(want[d].Halves[i]) != len(half) && strings.HasSuffix(half, "\ufffd"); !lost && !strings.EqualFold(half, want[d].Halves[i]) {
					t.Fatalf("half of %+q decodes to\n%+q, want\n%+q", text, half, want[d].Halves[i])
				}
			}
			checkCuts(t, tok, strings.Join(texts[:300], ""))
		})
	}
}

func checkCuts(t *testing.T, tok *Tokenizer, text string) {
	const chunk = 700
	var ids []int64
	done, cuts := 0, 0
	for at := 0; at+chunk < len(text); at += chunk {
		if cut := tok.Cut([]byte(text[at : at+chunk])); cut > 0 {
			ids = testenv.Must(tok.AppendPart(ids, text[done:at+cut], done > 0))
			done = at + cut
			cuts++
		}
	}
	if !slices.Equal(testenv.Must(tok.AppendPart(ids, text[done:], done > 0)), testenv.Must(tok.Append(nil, text))) {
		t.Error("cutting the text changed its tokens")
	}
	if cuts < len(text)/chunk/3 {
		t.Errorf("only %d of %d chunks had a cut", cuts, len(text)/chunk)
	}
}

func TestTrainedTokenizersAgreeWithTokenizers(t *testing.T) {
	var dirs []string
	for _, style := range []string{
		"llama3", "qwen2", "flags", "unknown", "isolated", "removed", "removed-inverted",
		"contiguous", "merged_with_previous", "merged_with_next", "merged_with_next-inverted",
		"llama2", "mistral", "gemma", "metaspace", "few-bytes", "bert", "bert-cased",
	} {
		dirs = append(dirs, filepath.Join(t.TempDir(), style))
		if err := os.Mkdir(dirs[len(dirs)-1], 0o777); err != nil {
			t.Fatal(err)
		}
	}
	compareWithTokenizers(t, dirs...)
}

func TestRealTokenizersAgreeWithTokenizers(t *testing.T) {
	gpt2, smol := hubtest.Model(t, hubtest.DistilGPT2), hubtest.Model(t, hubtest.SmolLM2)
	compareWithTokenizers(t, gpt2, smol, hubtest.Model(t, hubtest.MiniLM))
	for dir, want := range map[string]int64{gpt2: 50256, smol: 2} {
		if eos, ok := testenv.Must(Load(dir)).EOS(); !ok || eos != want {
			t.Errorf("%s: the EOS is %d, want %d", dir, eos, want)
		}
	}
}

func TestTransformersLoadsTheByteTokenizer(t *testing.T) {
	testenv.Long(t)
	dir := t.TempDir()
	if err := Bytes().Save(dir); err != nil {
		t.Fatal(err)
	}
	// AutoTokenizer must not prefer the class that goes with the model's type.
	if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(`{"model_type": "llama"}`), 0o666); err != nil {
		t.Fatal(err)
	}
	texts := variedTexts(200)
	output := testenv.RunPython(t, `
import json, sys
sys.modules["torch"] = None  # it is slow to import
import transformers
tok = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
ids = tok(json.load(open(sys.argv[2], encoding="utf-8")))["input_ids"]
json.dump({"ids": ids, "texts": [tok.decode(one + [300]) for one in ids]}, sys.stdout)
`, dir, writeTexts(t, texts))
	var got struct {
		IDs   [][]int64
		Texts []string
	}
	if err := json.Unmarshal(output, &got); err != nil {
		t.Fatal(err)
	}
	for i, text := range texts {
		if !slices.Equal(got.IDs[i], testenv.Must(Bytes().Encode(text))) || got.Texts[i] != text {
			t.Fatalf("%+q became %v and then %+q", text, got.IDs[i], got.Texts[i])
		}
	}
}
