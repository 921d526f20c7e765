package docs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	fence       = regexp.MustCompile("^ *```")
	codeSpan    = regexp.MustCompile("`[^`]*`")
	heading     = regexp.MustCompile(`^#+ +(.*)`)
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	// mention matches a page that a comment, a message or a script names, and no URL's path.
	mention = regexp.MustCompile(`(?:^|[^\w/]|\./)(docs/[\w-]+\.md(?:#[\w-]+)?)`)
)

var repository = os.DirFS("..")

// prose gives a page's lines, with those of code blocks left empty.
func prose(page string) []string {
	lines := strings.Split(page, "\n")
	inCode := false
	for i, line := range lines {
		if fence.MatchString(line) {
			inCode = !inCode
		}
		if inCode {
			lines[i] = ""
		}
	}
	return lines
}

// anchors gives the anchors that GitHub makes for a page's headings.
func anchors(page string) []string {
	var all []string
	seen := map[string]int{}
	for _, line := range prose(page) {
		match := heading.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		words := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		anchor := strings.ReplaceAll(words, " ", "-")
		repeats := seen[anchor]
		seen[anchor]++
		if repeats > 0 {
			anchor = fmt.Sprintf("%s-%d", anchor, repeats)
		}
		all = append(all, anchor)
	}
	return all
}

// resolves reports whether a path from the root, with or without an anchor, leads anywhere.
func resolves(files fs.FS, target string) bool {
	name, anchor, hasAnchor := strings.Cut(target, "#")
	if !hasAnchor {
		_, err := fs.Stat(files, name)
		return err == nil
	}
	page, err := fs.ReadFile(files, name)
	return err == nil && slices.Contains(anchors(string(page)), anchor)
}

// targets gives what each line of a file refers to, as paths from the root.
func targets(name, text string) [][]string {
	var byLine [][]string
	if path.Ext(name) != ".md" {
		for line := range strings.Lines(text) {
			var found []string
			for _, match := range mention.FindAllStringSubmatch(line, -1) {
				found = append(found, match[1])
			}
			byLine = append(byLine, found)
		}
		return byLine
	}
	for _, line := range prose(text) {
		var found []string
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
			switch target := match[1]; {
			case strings.Contains(target, "://"):
			case strings.HasPrefix(target, "#"):
				found = append(found, name+target)
			default:
				found = append(found, path.Join(path.Dir(name), target))
			}
		}
		byLine = append(byLine, found)
	}
	return byLine
}

func brokenLinks(t *testing.T, files fs.FS) []string {
	t.Helper()
	textFiles := []string{"", ".md", ".go", ".yaml", ".yml", ".tpl", ".txt", ".txtar", ".conf", ".js", ".html"}
	var broken []string
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && (name == ".git" || name == "dist") {
			return fs.SkipDir
		}
		if !entry.Type().IsRegular() || !slices.Contains(textFiles, path.Ext(name)) {
			return nil
		}
		data, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		if slices.Contains(data, 0) {
			return nil // a program that someone has built here
		}
		for i, found := range targets(name, string(data)) {
			for _, target := range found {
				if !resolves(files, target) {
					broken = append(broken, fmt.Sprintf("%s:%d: %s", name, i+1, target))
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return broken
}

func TestLinksResolve(t *testing.T) {
	for _, broken := range brokenLinks(t, repository) {
		t.Errorf("%s does not exist", broken)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	// The folder is a variable so that this file names no missing page itself.
	folder := "docs"
	files := fstest.MapFS{
		folder + "/a.md": {Data: []byte("# A\n## `reckon lint`\n## A\n```sh\n# comment\n[in code](gone.md)\n```\n" +
			"[good](#reckon-lint) [good](a.md#a-1) [good](../main.go) [away](https://example.com/b.md) `[span](gone.md)`\n" +
			"[bad](#comment) [bad](b.md)\n")},
		"main.go": {Data: []byte("// " + folder + "/a.md#a\n// " + folder + "/a.md#b\n")},
	}
	want := []string{folder + "/a.md:9: " + folder + "/a.md#comment", folder + "/a.md:9: " + folder + "/b.md", "main.go:2: " + folder + "/a.md#b"}
	got := brokenLinks(t, files)
	if !slices.Equal(got, want) {
		t.Errorf("found %q, want %q", got, want)
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	readme, err := fs.ReadFile(repository, "README.md")
	if err != nil {
		t.Fatal(err)
	}
	_, contents, _ := strings.Cut(string(readme), "\n## Documentation\n")
	pages, err := fs.Glob(repository, "docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	for _, page := range pages {
		if !strings.Contains(contents, "]("+page+")") {
			t.Errorf("the README's table of pages lacks %s", page)
		}
	}
}
