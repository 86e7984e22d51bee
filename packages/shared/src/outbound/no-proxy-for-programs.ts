import { entriesOf } from './no-proxy.ts';

/** Other programs send even these to a proxy. The last is where clouds keep a machine's metadata. */
const ownAddresses = ['localhost', '127.0.0.1', '127.0.0.0/8', '::1', '169.254.169.254'];

function commonSpelling(entry: string): string {
  const octets = /^((?:\d+\.){1,3})\*(?:\.\*)*$/.exec(entry)?.[1]?.split('.').slice(0, -1);
  if (octets) return `${[...octets, 0, 0, 0].slice(0, 4).join('.')}/${octets.length * 8}`;
  return entry
    .replace(/^\w+:\/\/|[./]$/g, '')
    .replace(/^\*\.?/, '.')
    .replace(/^\[(.*)\]$/, '$1');
}

/** The list as curl, git, apt and dnf read it: commas, no spaces, and no wildcard but a lone `*`. */
export function noProxyForPrograms(list: string): string {
  const entries = entriesOf(list.toLowerCase());
  if (entries.includes('*')) return '*';
  return [...new Set([...entries.map(commonSpelling), ...ownAddresses])].join(',');
}
