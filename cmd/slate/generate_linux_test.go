package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/lm"
	"github.com/slate/slate/lm/chat"
)

// useStdin gives the commands of a test a standard input.
func useStdin(t *testing.T, in *os.File) {
	before := os.Stdin
	os.Stdin = in
	t.Cleanup(func() {
		os.Stdin = before
		testenv.Check(t, in.Close())
	})
}

// typeAhead makes standard input a terminal on which text has been typed.
func typeAhead(t *testing.T, text string) {
	keys, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		testenv.Missing(t, "there are no pseudo-terminals: "+err.Error())
	}
	t.Cleanup(func() { testenv.Check(t, keys.Close()) })
	testenv.Check(t, unix.IoctlSetPointerInt(int(keys.Fd()), unix.TIOCSPTLCK, 0))
	name := fmt.Sprint("/dev/pts/", testenv.Must(unix.IoctlGetInt(int(keys.Fd()), unix.TIOCGPTN)))
	useStdin(t, testenv.Must(os.OpenFile(name, os.O_RDWR|unix.O_NOCTTY, 0)))
	testenv.Must(keys.WriteString(text))
}

// variedModel has weights so large that all of a prompt bears on what it writes.
func variedModel(t *testing.T) string {
	return randomModel(t, `{"model_type": "qwen3", "vocab_size": 265, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1,
		"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 8, "initializer_range": 0.5}`)
}

func TestThePromptComesFromAPipe(t *testing.T) {
	generate := words("generate --device cpu --temperature 0 --tokens 8 --model", variedModel(t))
	pipe := func(text string) { useStdin(t, testenv.Must(os.Open(file(t, "prompt", text)))) }
	pipe("unread")
	want := slate(t, append(generate, "--prompt", "a\né")...)
	for _, text := range []string{"a\né", "a\né\n", "\uFEFFa\r\né\r\n", "\xff\xfea\x00\r\x00\n\x00\xe9\x00"} {
		if pipe(text); slate(t, generate...) != want {
			t.Errorf("%q is not continued as the clean text is", text)
		}
	}
	if pipe(""); slate(t, generate...) == want {
		t.Error("the prompt makes no difference")
	}
	pipe("caf\xe9")
	refused(t, "not UTF-8", generate...)
	useStdin(t, testenv.Must(os.Open("/dev/zero")))
	refused(t, "over the limit of 16 MiB", generate...)
}

func TestAConversationOnATerminal(t *testing.T) {
	dir := variedModel(t)
	m := testenv.Must(lm.Load(t.Context(), dir))
	defer m.Release()
	c, want := with(chat.Chat{}, chat.System, "Hush."), ""
	for _, message := range []string{"one\ntwo", "three"} {
		c = with(c, chat.User, message)
		var answer strings.Builder
		for token, err := range m.Reply(t.Context(), c, lm.MaxTokens(6)) {
			testenv.Check(t, err)
			answer.WriteString(token.Text)
		}
		c, want = with(c, chat.Assistant, answer.String()), want+answer.String()+"\n"
	}
	typeAhead(t, "one\\\ntwo\n\nthree\n\x04")
	var out, errs bytes.Buffer
	generate := words("generate --device cpu --temperature 0 --tokens 6 --model", dir)
	if status := run(t.Context(), append(generate, "--system=Hush."), streams{out: &out, err: &errs}); status != 0 || out.String() != want {
		t.Errorf("it exits with %d after %q, want %q:\n%s", status, &out, want, &errs)
	}
	mentions(t, errs.String(), "> . ", "raise --tokens")

	testenv.Check(t, os.Remove(filepath.Join(dir, "chat_template.jinja")))
	if slate(t, generate...) != slate(t, append(generate, "--prompt=")...) {
		t.Error("a model with no template does not write from the start of a text")
	}
}
