import type { IncomingMessage } from 'node:http';
import { apiPrefix, authoritiesHeader } from '@trueup/shared/api/http';
import { messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { fingerprintsIn } from '@trueup/shared/protocol/fingerprint';
import type { Trust } from '@trueup/shared/protocol/messages';
import { agentPaths } from '@trueup/shared/protocol/transport';
import { warn } from '../terminal/output.ts';
import { type Config, updateStoredConfig } from './config.ts';
import { exchange, parseAnswer, readText } from './exchange.ts';

async function get(config: Config, path: string): Promise<string> {
  return readText(config, await exchange(config, { method: 'GET', path, patienceMs: limits.cliAnswerMs }));
}

const tried = new WeakSet<Config>();

/**
 * Keeps a stored CA in step with the server's rotation. The news comes over a connection that the stored CA
 * verified. A login that trusts none of the server's authorities, as through a proxy of its own, is left alone.
 */
export async function followAuthorities(config: Config, { headers }: IncomingMessage): Promise<void> {
  const { file, ca: stored, url } = config;
  if (!file || !stored || !url.startsWith('https:') || tried.has(config)) return;
  const trusted = fingerprintsIn(stored).slice(0, limits.namedAuthorities);
  const offered = String(headers[authoritiesHeader]).split(',');
  if (trusted.join() === offered.join() || !trusted.some((each) => offered.includes(each))) return;
  tried.add(config);
  try {
    const { ca } = parseAnswer<Trust>(config, await get(config, agentPaths.trust));
    await get({ ...config, ca }, `${apiPrefix}/whoami`);
    config.ca = ca;
    updateStoredConfig(file, () => ({ ca }));
  } catch (error) {
    warn(`The server's authorities have changed, and ${file} could not follow: ${messageOf(error)}`);
  }
}
