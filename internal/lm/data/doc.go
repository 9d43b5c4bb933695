// Package data turns the files that people have into batches of tokens for training.
//
// [Prepare] reads a [Source] once, tokenizes it in parallel into a cached file, and maps that file
// as a [Corpus]. [Corpus.Batches] holds a part out and deals the rest into batches, each a pure
// function of the seed and the step:
//
//	corpus, err := data.Prepare(ctx, data.Path("chats.jsonl"), tok, data.Options{})
//	defer corpus.Close()
//	batches, err := corpus.Batches(data.Plan{Batch: 16, Seq: 512, Seed: 1, HeldOut: 0.05})
//	step, err := batches.Train(0)
//	batch, err := step.Rows(0, 16)
//
// A corpus holds either documents, which are joined into one stream in which every token counts,
// or examples (prompts with completions, and chats), which are a sequence each and in which only the
// answers count. docs/data.md describes the formats.
package data
