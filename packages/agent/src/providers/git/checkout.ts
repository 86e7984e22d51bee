import { posix } from 'node:path';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { type Place, pathForChild } from '../../host/files/managed-paths.ts';
import type { CommandResult } from '../../host/process/command.ts';
import { describeFailure, succeeded } from '../../host/process/command.ts';

/** A ref, as far as the checkout knows it. */
export interface Target {
  commit: string;
  /** Absent for a tag or a commit. */
  branch?: string;
}

export interface Status {
  commit?: string;
  /** Absent if HEAD is detached. */
  branch?: string;
  /** Tracked files that differ from the commit. */
  changed: string[];
}

const settings = [
  'core.hooksPath=/dev/null',
  // Before git 2.36, any other value is the name of a program to run.
  'core.fsmonitor=',
  'gc.autoDetach=false',
  'protocol.ext.allow=never',
  // Gives up on a transfer that has stalled for a minute.
  'http.lowSpeedLimit=1',
  'http.lowSpeedTime=60',
  // A stash is a commit, and needs an author.
  'user.name=Trueup',
  'user.email=trueup@localhost',
].flatMap((setting) => ['-c', setting]);

const isFullCommit = (ref: string): boolean => /^([0-9a-f]{40}|[0-9a-f]{64})$/i.test(ref);

/** Runs git in one folder. A site's names go in after `--`, behind a prefix or on stdin, so none is ever an option. */
export class Checkout {
  constructor(
    readonly place: Place,
    private readonly user: string | undefined,
  ) {}

  /** Empty if it has none. */
  async origin(): Promise<string> {
    return (await this.#git(['config', '--local', '--default=', '--get', 'remote.origin.url'])).trim();
  }

  async status(): Promise<Status> {
    const options = ['--porcelain=v2', '--branch', '-z', '--untracked-files=no', '--no-renames', '--ignore-submodules'];
    const status: Status = { changed: [] };
    for (const record of (await this.#git(['status', ...options])).split('\0')) {
      const [first, second, third] = record.split(' ');
      if (second === 'branch.oid' && third !== '(initial)') status.commit = third;
      if (second === 'branch.head' && third !== '(detached)') status.branch = third;
      if (first === '1' || first === 'u')
        status.changed.push(
          record
            .split(' ')
            .slice(first === '1' ? 8 : 10)
            .join(' '),
        );
    }
    return status;
  }

  /** Without the network. A tag goes before a branch, so that nobody can move a pin by pushing a branch. */
  async resolve(ref: string | undefined): Promise<Target | undefined> {
    const wanted = ref === undefined || ref === 'HEAD' ? await this.#defaultBranch() : ref;
    if (wanted === undefined) return undefined;
    const name = wanted.replace(/^refs\/(heads|tags)\//, '');
    const tag = wanted.startsWith('refs/heads/') ? [] : [{ revision: `refs/tags/${name}` }];
    const branch = wanted.startsWith('refs/tags/') ? [] : [{ revision: `refs/remotes/origin/${name}`, branch: name }];
    const commit = /^[0-9a-f]{4,64}$/i.test(wanted) ? [{ revision: wanted }] : [];
    const guesses: { revision: string; branch?: string }[] = isFullCommit(wanted)
      ? commit
      : [...tag, ...branch, ...commit];
    const input = guesses.map(({ revision }) => `${revision}^{commit}\n`).join('');
    const answers = (await this.#git(['cat-file', '--batch-check=%(objectname)'], input)).split('\n');
    const found = answers.findIndex(isFullCommit);
    return found < 0 ? undefined : { commit: answers[found] ?? '', branch: guesses[found]?.branch };
  }

  /** Asks the server. Empty if it has no such branch. */
  async tipOf(branch: string): Promise<string> {
    const ref = `refs/heads/${branch}`;
    const lines = (await this.#git(['ls-remote', '--', 'origin', ref], undefined, limits.downloadSilenceMs)).split(
      '\n',
    );
    return lines.find((line) => line.endsWith(`\t${ref}`))?.split('\t')[0] ?? '';
  }

  async clone(repository: string): Promise<void> {
    await this.#git(['clone', '--quiet', '--no-checkout', '--no-hardlinks', '--origin=origin', '--', repository, '.']);
  }

  async setOrigin(repository: string): Promise<void> {
    await this.#git(['config', '--local', '--', 'remote.origin.url', repository]);
  }

  async fetch(ref: string | undefined, { pruneTags = false } = {}): Promise<void> {
    const fetch = ['fetch', '--quiet', '--force', '--no-recurse-submodules'];
    await this.#git([...fetch, '--prune', '--', 'origin', '+refs/heads/*:refs/remotes/origin/*']);
    await this.#git([...fetch, ...(pruneTags ? ['--prune'] : []), '--', 'origin', '+refs/tags/*:refs/tags/*']);
    if (ref === undefined || ref === 'HEAD') await this.#attempt(['remote', 'set-head', 'origin', '--auto']);
    // Some servers give out a commit that no branch or tag leads to.
    else if (isFullCommit(ref) && !(await this.resolve(ref))) await this.#attempt([...fetch, '--', 'origin', ref]);
  }

  /** False if there are none. A clone that was never checked out has no index, and only seems to lack every file. */
  async stashChanges(): Promise<boolean> {
    if (!this.#has('index') || (await this.status()).changed.length === 0) return false;
    await this.#git(['stash', 'push', '--quiet', '--message=Local changes that Trueup set aside']);
    return true;
  }

  /** It fails rather than overwrite an untracked file, even one that is ignored. */
  async moveTo({ commit, branch }: Target): Promise<void> {
    const where = branch === undefined ? ['--detach', commit] : [`-B${branch}`, `refs/remotes/origin/${branch}`];
    await this.#git(['checkout', '--quiet', '--no-recurse-submodules', '--no-overwrite-ignore', ...where, '--']);
  }

  /** The tracked files that the one commit has and the other lacks. */
  async filesDropped(from: string, to: string): Promise<string[]> {
    const names = await this.#git(['diff-tree', '-r', '-z', '--name-only', '--diff-filter=D', from, to, '--']);
    return names.split('\0').filter(Boolean);
  }

  /** The files that a move to this commit writes. */
  async filesWritten(commit: string): Promise<string[]> {
    return (await this.#git(['diff', '-z', '--name-only', '--no-renames', commit, '--'])).split('\0').filter(Boolean);
  }

  /** The commits that exist only here, and that no branch leads to after a move. Each is its id and its subject. */
  async commitsDropped(from: Status, to: Target): Promise<string[]> {
    const detached = from.branch === undefined && from.commit !== undefined ? [from.commit] : [];
    const tips = [...detached, ...(to.branch === undefined ? [] : [`refs/heads/${to.branch}`])];
    if (tips.length === 0) return [];
    const options = ['--ignore-missing', '--oneline', ...tips, '--not', '--remotes', '--tags', '--'];
    return (await this.#git(['rev-list', ...options])).split('\n').filter(Boolean);
  }

  /** Whether it has changes, files, commits or stashes that its repository can't bring back. */
  async hasOwnWork(): Promise<boolean> {
    const status = ['status', '--porcelain', '--ignored', '--untracked-files=normal', '--ignore-submodules=none'];
    if ((await this.#git(status)) !== '') return true;
    // `git status` doesn't look at a file that is marked assume-unchanged or skip-worktree.
    if (/^[a-zS] /m.test(await this.#git(['ls-files', '-v']))) return true;
    // The history of a linked worktree, or of a submodule, lies in this one's .git.
    if (['worktrees', 'modules'].some((name) => this.#has(name))) return true;
    if ((await this.#git(['rev-list', '-1', '--all', '--not', '--remotes', '--tags'])) !== '') return true;
    return this.#hasCommitsMadeHere();
  }

  /** Also those that only a local tag leads to, or only the reflog, since a repair moved their branch back. */
  async #hasCommitsMadeHere(): Promise<boolean> {
    const log = await this.#git(['log', '--walk-reflogs', '--ignore-missing', '--format=%H %gs', 'HEAD', '--']);
    const made = [...log.matchAll(/^(\w+) (?:commit|cherry-pick|revert|am)\b/gm)].map(([, commit]) => `${commit}\n`);
    if (made.length === 0) return false;
    return (await this.#git(['rev-list', '-1', '--stdin', '--not', '--remotes'], made.join(''))) !== '';
  }

  #has(name: string): boolean {
    return this.place.paths.locate(`${this.place.path}/.git/${name}`).stat() !== undefined;
  }

  async #defaultBranch(): Promise<string | undefined> {
    const { stdout } = await this.#attempt(['symbolic-ref', '--quiet', 'refs/remotes/origin/HEAD']);
    return stdout.trim().replace('refs/remotes/origin/', 'refs/heads/') || undefined;
  }

  async #git(args: string[], input?: string, timeoutMs?: number): Promise<string> {
    const result = await this.#attempt(args, input, timeoutMs);
    if (succeeded(result)) return result.stdout;
    throw new TrueupError('git-failed', describeFailure(`git ${args[0]}`, { ...result, stdout: '' }));
  }

  #attempt(args: string[], input?: string, timeoutMs: number = limits.downloadMs): Promise<CommandResult> {
    const { paths, path, realPath } = this.place;
    return paths.host.run({
      // Without that option, even `git status` writes, and that would look like drift.
      argv: ['git', '--no-optional-locks', ...settings, ...args],
      cwd: pathForChild(paths.openFolder(path).fd),
      env: { GIT_TERMINAL_PROMPT: '0', GIT_CEILING_DIRECTORIES: posix.dirname(realPath) },
      user: this.user,
      input,
      timeoutMs,
      outputBytes: limits.editedFileBytes,
    });
  }
}
