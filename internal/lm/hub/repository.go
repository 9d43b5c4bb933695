package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/slate/slate/internal/format/safetensors"
	"github.com/slate/slate/internal/lm/config"
)

// CompanionFiles are those, beside the config and the weights, that are fetched if the model
// has them. A tuned model should be saved with copies of them.
var CompanionFiles = []string{
	config.GenerationFileName,
	"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
	"vocab.json", "merges.txt", "tokenizer.model", "vocab.txt", "chat_template.jinja", "chat_template.json",
}

// A repository is one model or dataset on the hub, at one revision.
type repository struct {
	*Client
	name, revision string
	commit         string // what revision stands for, once the hub has said
	dataset        bool
}

func (r *repository) resolve(ctx context.Context, wanted func(dir string) bool) (string, error) {
	cached, isCached := r.cachedSnapshot()
	if r.Offline {
		if !isCached {
			return "", fmt.Errorf("it is neither a folder nor whole in the cache %s, and HF_HUB_OFFLINE forbids a download: unset it", r.CacheDir)
		}
		return cached, nil
	}
	err := r.findCommit(ctx, isCached)
	if err == nil {
		err = r.fetchFiles(ctx, wanted)
	}
	if isCached && cacheMayAnswer(ctx, err) {
		r.notice("using the cached copy of %s: %v", r.name, err)
		return cached, nil
	}
	if _, down := errors.AsType[transientError](err); down && ctx.Err() == nil {
		return "", fmt.Errorf("it is not a folder, and its download failed (%w): check the name, the network and HF_ENDPOINT, and run again to resume", err)
	}
	if err != nil {
		return "", err
	}
	// The reference moves last, so that an unfinished update leaves the old snapshot in use.
	return r.snapshotPath(r.commit, ""), r.writeReference()
}

// cacheMayAnswer reports whether err is a failure to learn what the hub has, such as a lapsed token or a proxy's page,
// and not the hub's word that the thing is gone, nor the caller's own choice.
func cacheMayAnswer(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.Is(err, errNoRevision) && !errors.Is(err, errNeverInCommit) && !errors.Is(err, ErrUnwanted)
}

// asker returns who should make the first request. With a copy at hand, a dead network is not worth much waiting.
func (r *repository) asker(isCached bool) *repository {
	if !isCached {
		return r
	}
	client, hasty := *r.Client, *r
	client.Attempts, client.Stall, hasty.Client = 1, min(r.Stall, cachedPatience), &client
	return &hasty
}

// findCommit pins the revision, so that all the files come from one commit.
func (r *repository) findCommit(ctx context.Context, isCached bool) error {
	file, err := r.asker(isCached).describe(ctx, r.revision, config.FileName)
	if errors.Is(err, errNoFile) {
		file, err = r.asker(isCached).describe(ctx, r.revision, config.AdapterFileName)
	}
	if errors.Is(err, errNoFile) {
		return reword(err, "it is not a folder, and the hub has no such model with a "+config.FileName+": check the spelling")
	}
	if err != nil {
		return err
	}
	if !commitPattern.MatchString(file.commit) || commitPattern.MatchString(r.revision) && file.commit != r.revision {
		return fmt.Errorf("the server gave the commit %.60q: check that HF_ENDPOINT is a Hugging Face hub", file.commit)
	}
	r.commit = file.commit
	return nil
}

// fetchFiles looks for the weights first, to fail early, and fetches them last, so that a
// snapshot that has them has everything.
func (r *repository) fetchFiles(ctx context.Context, wanted func(dir string) bool) error {
	weights, err := r.weightFiles(ctx)
	if err != nil && !errors.Is(err, errNoSafetensors) {
		return err
	}
	_, adapterErr := r.lookUp(ctx, config.AdapterFileName)
	adapted := adapterErr == nil
	switch {
	case !adapted && !errors.Is(adapterErr, errNoFile):
		return adapterErr
	case !adapted && err != nil:
		return err
	}
	if err := r.fetchPresent(ctx, slices.Concat(CompanionFiles, r.namedTemplates(ctx))); err != nil {
		return err
	}
	if adapted {
		if err := r.fetchAdapter(ctx); err != nil || weights == nil {
			return err
		}
	}
	if err := r.fetch(ctx, config.FileName); err != nil {
		return err
	}
	if !wanted(r.snapshotPath(r.commit, "")) {
		return ErrUnwanted
	}
	for _, name := range weights {
		if err := r.fetch(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// fetchPresent fetches those of some files that the commit has.
func (r *repository) fetchPresent(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := r.fetch(ctx, name); err != nil && !errors.Is(err, errNoFile) {
			return err
		}
	}
	return nil
}

// fetchAdapter fetches the config last, since that is what marks a folder as an adapter's.
func (r *repository) fetchAdapter(ctx context.Context) error {
	if err := r.fetch(ctx, config.AdapterWeightsName); err != nil {
		return err
	}
	return r.fetch(ctx, config.AdapterFileName)
}

// namedTemplates lists the files of the model's other chat templates. A mirror may not list folders, so then it guesses the one that Slate uses.
func (r *repository) namedTemplates(ctx context.Context) (names []string) {
	var listing []struct{ Path string }
	response, err := r.request(ctx, http.MethodGet, "api/models/"+r.name+"/tree/"+r.commit+"/"+config.TemplateFolder, 0)
	if err == nil {
		err = json.NewDecoder(io.LimitReader(response.Body, maxListingBytes)).Decode(&listing)
		_ = response.Body.Close()
	}
	if err != nil {
		return []string{config.TemplateFolder + "/" + config.ToolTemplate + ".jinja"}
	}
	for _, entry := range listing {
		if config.IsNamedTemplate(entry.Path) && len(names) <= config.MaxNamedTemplates { // the tokenizer refuses one too many
			names = append(names, entry.Path)
		}
	}
	return names
}

func (r *repository) weightFiles(ctx context.Context) ([]string, error) {
	single := []string{safetensors.WeightsName}
	if isFile(r.snapshotPath(r.commit, safetensors.WeightsName)) {
		return single, nil
	}
	if _, err := r.lookUp(ctx, safetensors.WeightsName); !errors.Is(err, errNoFile) {
		return single, err
	}
	err := r.fetch(ctx, safetensors.IndexName)
	if errors.Is(err, errNoFile) {
		return nil, errNoSafetensors
	}
	if err != nil {
		return nil, err
	}
	index, err := safetensors.ReadIndex(r.snapshotPath(r.commit, safetensors.IndexName))
	return index.Shards(), err
}

// lookUp describes a file of the commit, and remembers those that are certainly not there.
func (r *repository) lookUp(ctx context.Context, name string) (remoteFile, error) {
	if isFile(r.absencePath(name)) {
		return remoteFile{}, errNeverInCommit
	}
	file, err := r.describe(ctx, r.commit, name)
	if errors.Is(err, errNeverInCommit) {
		_ = writeWhole(r.absencePath(name), "") // it only saves a request
	}
	return file, err
}

// fetch puts a file of the commit in its snapshot.
func (r *repository) fetch(ctx context.Context, name string) error {
	if isFile(r.snapshotPath(r.commit, name)) {
		return nil
	}
	file, err := r.lookUp(ctx, name)
	if err == nil {
		err = r.store(ctx, file)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
