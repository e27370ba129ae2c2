package e2e

import (
	"os"
	"strings"
	"testing"
)

func (w *world) runs(script string, flags ...string) result {
	w.t.Helper()
	return w.openshell(append(append([]string{"run"}, flags...), "--", "sh", "-ec", script)...)
}

func (w *world) onPath(folders ...string) {
	w.Env = append(w.Env, "PATH="+w.Bin+":"+strings.ReplaceAll(strings.Join(folders, ":"), "~", w.Home)+":/usr/bin:/bin")
}

func TestRunShowsTheProgramAndNoLogin(t *testing.T) {
	w := newWorld(t)
	w.host(`cd ~; v=.nvm/versions/node/v20; modules=.bun/install/global/node_modules
		mkdir -p $v/bin $v/etc $v/lib/node_modules/npm $modules/tool $modules/tool-linux-x64 .local/bin scripts
		cp ` + need(t, "node") + ` $v/bin/node; cp /bin/echo $modules/tool-linux-x64/tool
		printf '#!/usr/bin/env node\nrequire("child_process").execFileSync(require.resolve("tool-linux-x64/tool"), [process.execPath], {stdio: "inherit"})' >$modules/tool/cli.js
		printf '#!/bin/sh\necho helped' >scripts/helper; chmod +x $modules/tool/cli.js scripts/helper; ln -s ../../$modules/tool/cli.js .local/bin/tool
		for file in .npmrc $v/etc/npmrc $v/lib/node_modules/npm/npmrc .local/bin/deploy; do echo ` + markedKey + ` >$file; done`)
	w.onPath("~/.local/bin", "~/.nvm/versions/node/v20/bin", "~/scripts")
	node := w.Home + "/.nvm/versions/node/v20/bin/node"
	w.openshell("run", "--", "tool").prints(node).says("also showing, read-only: node (~/.nvm/versions/node/v20), tool (~/.bun/install/global/node_modules)\n")
	w.runs("command -v node; ! touch " + node + "; ! grep -rs " + markedKey + " " + w.Home).prints(node)
	w.runs("command -v node", "--no-toolchains").prints("/usr/bin/node").omits("showing")

	w.runs("helper").exits(127).says("add --mount " + w.Home + "/scripts\n")
	w.runs("helper", "--mount", w.Home+"/scripts").prints("helped")
	w.openshell("run", "--", "../scripts/helper").prints("helped")
}

func TestPlantedLinksAndScriptsGetNothingShown(t *testing.T) {
	w := newWorld(t)
	w.host(`mkdir -p ~/private/bin ~/private/lib/node_modules; echo ` + markedKey + ` | tee ~/private/lib/key >~/private/bin/node; chmod +x ~/private/bin/node`)
	w.onPath("~/project/bin", "~/project/linked")
	private := w.Home + "/private/bin"
	w.runs(`mkdir bin; ln -s ` + private + `/node bin/tool; ln -s ` + private + ` linked; printf '#!` + private + `/node' >bin/plot; chmod +x bin/plot`).ok()
	for _, command := range []string{"tool", "plot", "bin/tool", "linked/node"} {
		w.openshell("run", "--", command).exits(127).omits("showing")
	}
	w.runs("! grep -rs " + markedKey + " " + w.Home).ok().omits("showing")

	// What one project's workload left is no more trusted in the next project.
	w.runs(`mkdir conda-meta; ln -s `+w.Home+`/private/lib lib; printf '#!/bin/sh\ntouch ~/ran' >bin/git; chmod +x bin/git`, "--fresh").ok()
	w.host(`mkdir ~/other; cd ~/other; openshell run -- test ! -e ~/private; test ! -e ~/ran`).omits("showing")
}

func TestProfilesCommandsResolveAtEachStart(t *testing.T) {
	w := newWorld(t)
	keys := w.serveKeys(api)
	w.provide(strings.Replace(profile(inAuthorization, readAPI), anyBinary, "/usr/bin/fetch", 1) + "\ncommands: [fetch]\n")
	w.onPath("~/.local/bin")
	for _, version := range []string{"1.0", "2.0"} {
		w.host("mkdir -p ~/.local/bin ~/versions; cp " + need(t, "curl") + " ~/versions/" + version + "; ln -sf ~/versions/" + version + " ~/.local/bin/fetch")
		w.runs(strings.Replace(callAPI, "curl", "fetch", 1)+apiURL+"; ! "+callAPI+apiURL, "--provider", "api").prints("hello")
	}
	keys.are(t, markedKey, markedKey)
}

func TestEachProjectKeepsItsOwnHome(t *testing.T) {
	w := newWorld(t)
	w.host(need(t, "git") + " init -q .; mkdir sub ../other")
	w.runs("echo first >~/history; mkdir -p ~/locked/in; chmod 0 ~/locked/in ~/locked ~").ok()
	w.host("cd sub; openshell run -- cat /sandbox/history").prints("first")
	w.runs("test ! -e ~/history; echo lost >~/history", "--fresh").ok()
	w.host(`cd ../other; openshell run --mount ~/.local -- sh -ec "test ! -e /sandbox/history; ! grep -r first ~/.local"`)
	w.host("git status --porcelain").prints("")
	w.host("echo brought >~/notes; openshell run --mount ~/notes:/sandbox/.claude/CLAUDE.md -- cat /sandbox/.claude/CLAUDE.md").prints("brought")

	busy := w.start("run", "--", "sh", "-c", "cat ~/history; read line")
	busy.expect("first")
	w.openshell("home", "list").matches(`/other +\d{4}-`).matches(`/project +in use`)
	w.openshell("home", "delete", ".").exits(1).says("using it")
	busy.send("")
	busy.exits(0)
	w.openshell("home", "delete", "sub", "/absent").exits(1).says("nothing was deleted")
	w.openshell("home", "delete", "sub").ok()
	w.host("rmdir ../other; openshell home delete ../other; openshell home list").says("No project has a home")
	w.runs("test ! -e ~/history").ok()
}

func newRepository(t *testing.T) *world {
	w := newWorld(t)
	w.write("sub/file", "one")
	w.write("top", "one")
	w.host(need(t, "git") + ` config --global user.name "Test User"; git config --global user.email user@example.com
		git init -q .; git add .; git commit -qm Start; git worktree add -q ../linked; git worktree add -q ../third`)
	return w
}

func TestGitWorksFromASubfolderAndAWorktree(t *testing.T) {
	w := newRepository(t)
	for _, folder := range []string{".", "sub", "../linked", "../linked/sub"} {
		in := "cd " + folder + "; "
		w.host(in + "openshell run -- git status --porcelain").prints("")
		w.host(in + "! openshell run -- git commit --allow-empty -m No").says("--git-write")
		w.host(in + `openshell run --git-write -- sh -ec 'date +%N >new; git add new; git commit -qm Yes; git stash list; git branch b$(cat new)
			for path in config hooks/pre-commit commondir gitdir; do
				test $path = hooks/pre-commit -o -e "$(git rev-parse --git-path $path)" || continue
				if echo x >>"$(git rev-parse --git-path $path)"; then exit 1; fi
			done
			if git config core.fsmonitor x || perl -e "exit !rename shift, q(moved)" "$(git rev-parse --git-common-dir)" || echo x >>` + w.Project + `/.git/worktrees/third/commondir; then exit 1; fi'`).omits("may run them")
		w.host(in + "git log -1 --format='%an <%ae> %s'").prints("Test User <user@example.com> Yes")
	}
	w.host("cd sub; ! openshell run --git-write -- touch ../top").says("Read-only", "the rest of the repository (~/project)")
	w.runs("echo elsewhere >.git/commondir", "--git-write").ok().says("created .git/commondir")
}

func TestPlantedGitFileShowsNoOtherRepository(t *testing.T) {
	w := newRepository(t)
	for _, plant := range []string{
		`echo "gitdir: $0/.git" >.git`,
		`echo "gitdir: $0/.git/worktrees/linked" >.git`,
		`mkdir -p worktrees/x; echo "$0/.git" >worktrees/x/commondir; echo "$PWD/.git" >worktrees/x/gitdir; echo "gitdir: worktrees/x" >.git`,
	} {
		w.host("rm -rf ~/planted; mkdir ~/planted; cd ~/planted; openshell run -- sh -c '" + plant + "' " + w.Project).says("created .git\n")
		w.host("cd ~/planted; openshell run -- test ! -e " + w.Project + "; ! openshell run --git-write -- true").omits("showing")
	}
}

func TestFilesThatTheHostRunsAreReadOnlyOrListed(t *testing.T) {
	w := newRepository(t)
	present := []string{".envrc", ".vscode/tasks.json", ".claude/settings.json", "sub/.mcp.json", "tools/hooks/pre-commit", "shared/config.toml"}
	for _, file := range present {
		w.write(file, "old")
	}
	w.write("build/.envrc", "old")
	t.Cleanup(func() { _ = os.Chmod(w.Project+"/hidden", 0o700) })
	w.host("git config core.hooksPath tools/hooks; ln -s shared .codex")
	w.runs(`for file in ` + strings.Join(present, " ") + `; do if echo new >$file || rm $file; then exit 1; fi; done
		if mv sub moved || touch .claude/settings.local.json; then exit 1; fi; echo fine >sub/file`).ok().omits("may run them")

	w.runs(`echo {} >.mcp.json; mkdir -p a/b/.vscode node_modules/p/.vscode node_modules/p/.git bare/objects bare/refs hidden
		touch a/b/.vscode/tasks.json node_modules/p/.vscode/x node_modules/p/.git/config bare/HEAD bare/config hidden/.envrc
		git init -q a; touch a/.git/hooks/post-checkout; ln -sfn a .codex; mkdir .cursor; for n in $(seq 99); do touch .cursor/$n; done
		echo new >build/.envrc; touch -r top build/.envrc; chmod 0 hidden; d=$(printf 'x\033[2J'); mkdir $d; touch $d/.envrc; exit 3`).exits(3).
		says("may run them", "created .mcp.json", "created a/b/.vscode/tasks.json", "created a/.git/config", "created a/.git/hooks/post-checkout",
			"created node_modules/p/.git/config", "created bare/config", "changed build/.envrc", "changed .codex", "and 89 more in .cursor").
		matches(`(unreadable hidden|created hidden/.envrc)$`).omits("\x1b", ".sample", "p/.vscode")
}

func TestWhatGitAndLinksNameIsGuardedToo(t *testing.T) {
	w := newRepository(t)
	present := []string{"included", "husky/pre-commit", "linked/post-merge", "env", "second/tasks.json", ".claude/skills/worktrees/SKILL.md"}
	for _, file := range present {
		w.write("sub/"+file, "")
	}
	w.host(`git config include.path ../sub/included; git config --add include.path ../sub/absent; git config core.hooksPath '~/project/sub/husky'
		rm -r .git/hooks; ln -s ../sub/linked .git/hooks; ln -s sub/env .envrc; cd sub; ln -s first .vscode; ln -s second first
		for name in 'a\tb' 'c\377'; do mkdir "$(printf $name)"; touch "$(printf $name)/.envrc"; done`)
	w.host(`cd sub; openshell run -- sh -ec 'for file in `+strings.Join(present, " ")+`; do if echo new >$file; then exit 1; fi; done
		touch absent; mkdir third; ln -sfn third first'`).says("2 files that your machine may run", "created absent", "changed first")
}

func TestGitKeepsTheUsersIgnoreList(t *testing.T) {
	w := newRepository(t)
	w.host("mkdir -p ~/.config/git; echo usual >~/.config/git/ignore; echo named >~/ignored; touch usual named")
	w.runs("git status --porcelain").prints("?? named").says("git's ignore list")
	w.host("git config --global core.excludesFile '~/ignored'")
	w.runs("git status --porcelain").prints("?? usual")
	w.host("echo " + markedKey + " >~/key; git config core.excludesFile ~/key")
	w.runs("test ! -e " + w.Home + "/key").ok().omits("showing")
}

func TestMistakesAroundAgentsNameTheFlag(t *testing.T) {
	w := newRepository(t)
	w.openshell("run", "claude-code").exits(127).says("--agent claude-code")
	w.openshell("run", "--agent", "codex", "-p", "hi").exits(2).says("after --")
	w.openshell("agent", "login", "codex", "--device-auth").exits(2).says("after --")
	w.openshell("run", "--allow", "localhost:5432", "--", "true").exits(2).says("--host-port 5432")
	w.runs("absent", "--no-toolchains").exits(127).says("leave out --no-toolchains")
	w.host("cd sub; openshell run --git-write -- true").says("may stop halfway; for those, run in ")
}

func TestAnActiveVirtualEnvironmentIsShown(t *testing.T) {
	w := newWorld(t)
	w.host(need(t, "python3") + " -m venv --without-pip ~/envs/app")
	w.onPath("~/envs/app/bin")
	w.runs("python -c 'import sys; print(sys.prefix)'").prints(w.Home + "/envs/app")
}

func TestTheUsersAgentConfigurationIsNeverWritable(t *testing.T) {
	w := newWorld(t)
	w.write("codex/config.toml", "old")
	w.write("claude.json", "old")
	w.host("ln -s project/codex ~/.codex; mkdir ~/.claude; ln -s ../project/claude.json ~/.claude/settings.json")
	w.host("mkdir ~/.claude/hooks; ln -s " + w.write("hook", "old") + " ~/.claude/hooks/first")
	w.runs("if echo new >hook || echo new >codex/config.toml || echo new >claude.json; then exit 1; fi; touch other").ok()
	w.runs("true", "--mount", w.Home+"/.claude:/sandbox/.claude:rw").exits(1).says("never writable")
	w.host("cd ~/.claude; ! openshell run -- true").says("never writable")
	w.runs("if touch "+w.Home+"/.claude/x; then exit 1; fi", "--mount", w.Home+":rw").ok()
}
