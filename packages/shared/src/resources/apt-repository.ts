import Type, { type Static } from 'typebox';
import { canonicalJson } from '../json.ts';
import { contentClaim, pathClaims } from './claims.ts';
import { fields, oneOrMore, presence } from './fields.ts';
import { defineResourceType } from './resource-type.ts';
import { repositoryPaths } from './system-names.ts';

const word = Type.String({ pattern: '^[!-~]+$', 'x-expected': 'one word' });
const uri = Type.String({
  pattern: '^[a-z][a-z0-9+]*:[!-~]+$',
  'x-expected': 'a URI such as https://example.test/apt',
});

const repositoryFields = fields({
  state: presence,
  uris: Type.Optional(oneOrMore(uri, 'Where the repository is.')),
  suites: Type.Optional(oneOrMore(word, 'Such as `bookworm`, or a folder such as `./` for a flat repository.')),
  components: Type.Optional(oneOrMore(word, 'Such as `main`. A flat repository has none.')),
  architectures: Type.Optional(oneOrMore(word, "Default: the machine's.")),
  key: Type.Optional(
    Type.String({
      pattern: '^(/[!-~]+$|\\s*-----BEGIN PGP PUBLIC KEY BLOCK-----)',
      description:
        'The signing key, trusted for this repository alone: its armoured text, or the path of a keyring on the ' +
        'host. To download a key, use a `file` with `url` and `sha256`, and give its path.',
      'x-expected': 'an armoured public key, or the absolute path of a keyring',
    }),
  ),
  trusted: Type.Optional(Type.Boolean({ description: 'Accept it without a signature.' })),
});

/** A revert puts back `text`, the sources file as it was. */
export type AptRepositorySpec = Static<typeof repositoryFields> & { text?: string };

export const aptRepository = defineResourceType({
  type: 'apt_repository',
  summary:
    'A source of packages for apt. Its lists are fetched when it changes, and if that fails the change is undone. ' +
    'Write it before the packages that come from it.',
  name: Type.String({
    pattern: '^[ -~]{1,64}$',
    description: 'A label. It names the file in /etc/apt/sources.list.d.',
    'x-expected': 'a label of up to 64 ASCII characters',
  }),
  fields: repositoryFields,
  problems(_name, { state, uris = [], suites = [], components = [] }) {
    if (state === 'absent') return [];
    if (uris.length === 0 || suites.length === 0) return ['needs "uris" and "suites".'];
    const misfit = suites.find((suite) => suite.endsWith('/') === components.length > 0);
    if (misfit === undefined) return [];
    return [components.length > 0 ? `can have no "components", as "${misfit}" is a folder.` : 'needs "components".'];
  },
  claims(name, { state, ...source }) {
    const path = repositoryPaths(name).sources;
    const content = state === 'absent' ? [] : [contentClaim(path, canonicalJson(source))];
    return [...pathClaims(path, 'file', { state }), ...content];
  },
});
