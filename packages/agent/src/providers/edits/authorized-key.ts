import { TrueupError } from '@trueup/shared/errors';
import type { AuthorizedKeySpec } from '@trueup/shared/resources/authorized-key';
import { parseKeyLine } from '@trueup/shared/ssh-key-line';
import { lookUpAccounts } from '../../host/accounts.ts';
import { missingAccount } from '../files/ownership.ts';
import { anyKeyFile, isExpected } from '../files/path-batch.ts';
import { type Edit, keepOne } from './edit.ts';
import { type EditProvider, editProvider } from './edit-provider.ts';

export function keyEdit({ key, options }: Pick<AuthorizedKeySpec, 'key' | 'options'>): Edit {
  const declared = parseKeyLine(key);
  if (!declared) throw new TrueupError('bad-key', '"key" is not a public key.');
  const wanted = options?.join(',');
  const withOptions = (text: string): string => (wanted ? `${wanted} ${text}` : text);
  return {
    claimed: (lines) =>
      lines.positionsWhere(
        (text) => text.includes(declared.body) && parseKeyLine(text)?.body === declared.body,
        [declared.body],
      ),
    enforce(lines, claimed) {
      // sshd takes the first line that lets the key in, so that one stays, with whatever comment it has.
      const [first] = claimed;
      if (first === undefined) return [lines.splice(lines.length, 0, [withOptions(declared.key)])];
      const text = lines.textAt(first) ?? '';
      const found = parseKeyLine(text) ?? declared;
      return keepOne(
        lines,
        claimed,
        first,
        wanted === undefined || wanted === found.options ? text : withOptions(found.key),
      );
    },
  };
}

const keyFileIn = (home: string): string => `${home.replace(/\/+$/, '')}/.ssh/authorized_keys`;

export const authorizedKeyProvider: EditProvider<AuthorizedKeySpec> = {
  ...editProvider<AuthorizedKeySpec>('authorized_key', async (resources, context) => {
    const accounts = await lookUpAccounts(context, { users: resources.map(({ spec }) => spec.user) });
    return ({ spec }) => {
      const assignment = { spec, edit: keyEdit(spec), create: true };
      const user = accounts.user(spec.user);
      if (!user) {
        if (spec.state === 'absent' || 'former' in spec || isExpected(context, `user:${spec.user}`)) {
          return { ...assignment, path: keyFileIn(`/home/${spec.user}`) };
        }
        throw missingAccount('user', spec.user);
      }
      if (!user.home.startsWith('/')) throw new TrueupError('no-home', `The user "${spec.user}" has no home folder.`);
      const { uid, gid } = user;
      const fresh = { file: { uid, gid, mode: 0o600 }, folder: { uid, gid, mode: 0o700 } };
      return { ...assignment, path: keyFileIn(user.home), fresh };
    };
  }),
  lock: ({ spec }) => `authorized-keys:${spec.user}`,
  needs: ({ spec }) => [`user:${spec.user}`],
  provides: () => [`path:${anyKeyFile}`],
};
