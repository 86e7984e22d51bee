import { TrueupError } from '@trueup/shared/errors';

/** The Node that runs this code, which every package carries. */
export function carriedNode(): string {
  const shared = Object.entries(process.config.variables).some(
    ([name, on]) => /^node_shared/.test(name) && on === true,
  );
  if (process.platform === 'linux' && !shared) return process.execPath;
  throw new TrueupError(
    'node-not-portable',
    'This Node needs libraries that a host may lack. Build the packages on Linux, with a Node from nodejs.org.',
  );
}
