import Type, { type Static } from 'typebox';
import { contentClaim, pathClaims } from './claims.ts';
import { absolutePath, account, fields, presence } from './fields.ts';
import { defineResourceType, removalRisks } from './resource-type.ts';

const gitFields = fields({
  state: presence,
  repository: Type.Optional(
    Type.String({
      pattern: '^(/|(https?|ssh|git|file)://(?!-)|[A-Za-z0-9_][^\\s/:]*:(?![:-]|//))[^\\0\\n\\r]+$',
      description: 'A URL, `USER@HOST:PATH`, or an absolute path. Git never asks for a password.',
      'x-expected': 'an http, https, ssh, git or file URL, USER@HOST:PATH, or an absolute path',
    }),
  ),
  ref: Type.Optional(
    Type.String({
      pattern: '^(?![-+/])(?!.*(\\.\\.|@\\{))[^\\0- \\x7f~^:?*[\\\\]+$',
      description:
        "A tag or a commit, which is pinned and checked without the network, or a branch, which is followed every five minutes. Default: the repository's default branch.",
      'x-expected': 'a branch, a tag or a commit',
    }),
  ),
  user: Type.Optional(account('The user who owns the checkout and runs git, with their own keys.')),
  force: Type.Optional(
    Type.Boolean({ description: 'Needed to remove a checkout with changes, commits or files that exist only there.' }),
  ),
});

export type GitSpec = Static<typeof gitFields>;

export const git = defineResourceType({
  type: 'git',
  summary:
    'A checkout of a git repository. Changes to tracked files are drift: they are moved to `git stash`, and local ' +
    'commits stay in the reflog. Untracked files, even ignored ones, and submodules are left alone, and no hooks run. A revert goes back to the earlier ' +
    'commit, or removes a checkout that holds nothing of its own.',
  name: absolutePath('The folder. It must be missing, empty, or a checkout.'),
  fields: gitFields,
  problems(name, spec) {
    if (name === '/') return ["can't be a checkout."];
    return spec.state !== 'absent' && spec.repository === undefined ? ['needs "repository".'] : [];
  },
  emptyRisks: ({ state }) => removalRisks(state === 'absent'),
  claims: (name, { state, repository, ref = 'HEAD', user }) => [
    ...pathClaims(name, 'directory', { state, owner: user }),
    ...(state === 'absent' ? [] : [contentClaim(name, `git ${ref} ${repository}`)]),
  ],
});
