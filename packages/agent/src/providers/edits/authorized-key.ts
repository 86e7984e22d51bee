import { TrueupError } from '@trueup/shared/errors';
import { isAtLevel } from '@trueup/shared/level';
import type { AuthorizedKeySpec } from '@trueup/shared/resources/authorized-key';
import { isAuthority, parseKeyLine } from '@trueup/shared/ssh-key-line';
import { lookUpAccounts } from '../../host/accounts/accounts.ts';
import { anyKeyFile, isExpected } from '../common/edges.ts';
import { missingAccount } from '../files/ownership.ts';
import { defineProvider } from '../provider.ts';
import { type Edit, keepOne } from './edit.ts';
import { aliasOfEdit, editProvider, type ObservedRequest } from './edit-provider.ts';
import type { Former } from './edited-file.ts';

type KeySpec = Omit<AuthorizedKeySpec, 'user'> & { former?: Former };

export function keyEdit({ key, options, state, former }: KeySpec, level?: number): Edit {
  const declared = parseKeyLine(key);
  if (!declared) throw new TrueupError('bad-key', '"key" is not a public key.');
  const wanted = options?.join(',');
  const withOptions = (text: string): string => (wanted ? `${wanted} ${text}` : text);
  // A key has up to two lines: a plain one, and one as a certificate authority. The first level knew only one, so
  // there an absent key takes both away, a key without options is content with either, and a revert may hold either.
  const isEither = !isAtLevel({ level }, 2) && (state === 'absent' || wanted === undefined) && !former;
  const formerOptions = former?.lines.map(({ text }) => parseKeyLine(text)?.options ?? '') ?? [];
  const kinds = isEither ? [false, true] : [wanted ?? '', ...formerOptions].map(isAuthority);
  const isOwn = (text: string): boolean => {
    const found = text.includes(declared.body) ? parseKeyLine(text) : undefined;
    return found?.body === declared.body && kinds.includes(isAuthority(found.options));
  };
  return {
    claimed: (lines) => lines.positionsWhere(isOwn, [declared.body]),
    enforce(lines, claimed) {
      const [first] = claimed;
      if (first === undefined) return [lines.splice(lines.length, 0, [withOptions(declared.key)])];
      // Lines that differ in their options, such as two with `from=`, are all as declared.
      if (wanted === undefined) return [];
      // sshd takes the first line that lets the key in, so that one stays, with whatever comment it has.
      const text = lines.textAt(first) ?? '';
      const found = parseKeyLine(text) ?? declared;
      return keepOne(lines, claimed, first, wanted === found.options ? text : withOptions(found.key));
    },
  };
}

const keyFileIn = (home: string): string => `${home.replace(/\/+$/, '')}/.ssh/authorized_keys`;

export const authorizedKeyProvider = defineProvider<AuthorizedKeySpec, ObservedRequest>({
  ...editProvider<AuthorizedKeySpec>('authorized_key', async (resources, context) => {
    const accounts = await lookUpAccounts(context, { users: resources.map(({ spec }) => spec.user) });
    return ({ spec, level }) => {
      const request = { spec, edit: keyEdit(spec, level), create: true };
      const found = accounts.user(spec.user);
      // The first level found no user whom the directory spells otherwise, and so left that user's keys in place.
      const isRespelled = found !== undefined && ![found.name, String(found.uid)].includes(spec.user);
      const user = isRespelled && spec.state === 'absent' && !isAtLevel({ level }, 2) ? undefined : found;
      if (!user) {
        if (spec.state === 'absent' || 'former' in spec || isExpected(context, `user:${spec.user}`)) {
          return { ...request, path: keyFileIn(`/home/${spec.user}`) };
        }
        throw missingAccount('user', spec.user);
      }
      if (!user.home.startsWith('/')) throw new TrueupError('no-home', `The user "${spec.user}" has no home folder.`);
      const { uid, gid } = user;
      const fresh = { file: { uid, gid, mode: 0o600 }, folder: { uid, gid, mode: 0o700 } };
      return { ...request, path: keyFileIn(user.home), fresh };
    };
  }),
  alias: aliasOfEdit,
  lock: ({ spec }) => `authorized-keys:${spec.user}`,
  needs: ({ spec }) => [`user:${spec.user}`],
  // Each line has a path of its own. Were it one for all, any key that stays would seem to take over one that leaves.
  provides: ({ spec: { user, key = '', options = [] } }) => [
    `path:${anyKeyFile}/${user} ${isAuthority(options.join(','))} ${parseKeyLine(key)?.body}`,
  ],
});
