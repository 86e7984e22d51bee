import { chownSync, existsSync, readFileSync, realpathSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import { randomId } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import { isJsonObject } from '@trueup/shared/json';
import { makeFolders } from '@trueup/shared/make-folders';
import { systemReason } from '../terminal/wording.ts';

/** The shape of a server's admin.json. */
export interface Config {
  url: string;
  /** The other servers of the same store, for when that one is away. */
  otherUrls?: string[];
  token: string;
  /** PEM text. With it, no other authority is trusted. Without it, the system's are. */
  ca?: string;
  /** Stands in for --namespace. */
  namespace?: string;
  /** Where it was found. It is not stored. */
  file?: string;
}

const inConfigFolder = (name: string): string => path.join(homedir(), '.config', 'trueup', name);

export const isAddress = (url: unknown): boolean =>
  typeof url === 'string' && /^https?:\/\//.test(url) && URL.canParse(url);

/** Says what is wrong with a config, if anything. */
export function faultOf(config: unknown): string | undefined {
  if (!isJsonObject(config)) return 'it is not a JSON object';
  const { url, otherUrls = [], token, ca, namespace } = config;
  if (!isAddress(url)) return 'the url must be an address like https://trueup.example:8443';
  if (!Array.isArray(otherUrls) || !otherUrls.every(isAddress)) return 'otherUrls must be a list of addresses';
  if (typeof token !== 'string' || !/^[!-~]+$/.test(token)) return 'the token is missing, or is not one word';
  if (ca && !(typeof ca === 'string' && ca.includes('-----BEGIN CERTIFICATE-----'))) {
    return 'the ca must be a certificate as PEM text';
  }
  return namespace === undefined || typeof namespace === 'string' ? undefined : 'the namespace must be text';
}

export function readConfig(file: string): Config {
  let config: unknown;
  try {
    config = JSON.parse(readFileSync(file, 'utf8').replace(/^\uFEFF/, ''));
  } catch (error) {
    // The parser's message is left out: it quotes the text, which holds a token.
    if (!(error instanceof SyntaxError)) {
      throw new TrueupError('config-unreadable', `Can't read the config ${file}: ${systemReason(error)}.`);
    }
  }
  const fault = faultOf(config);
  if (fault) throw new TrueupError('config-invalid', `${file} is not a config like a server's admin.json: ${fault}.`);
  return config as Config;
}

export function readAuthority(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    throw new TrueupError('ca-unreadable', `Can't read ${file}: ${systemReason(error)}.`);
  }
}

export function findConfig(): Config {
  const file = process.env.TRUEUP_CONFIG || ['config.json', 'admin.json'].map(inConfigFolder).find(existsSync);
  if (file) return { ...readConfig(file), file };
  throw new TrueupError(
    'no-config',
    `No server is set up. Run "trueup login DATA-DIR/admin.json", or name that file in TRUEUP_CONFIG.`,
  );
}

function writeConfig(file: string, config: Config, mode: number): void {
  const temporary = `${file}.${randomId()}`;
  writeFileSync(temporary, `${JSON.stringify(config, null, 2)}\n`, { mode, flush: true });
  renameSync(temporary, file);
}

/** The file keeps its owner, its mode and the links to it. */
export function updateStoredConfig(file: string, change: (stored: Config) => Partial<Config>): void {
  const real = realpathSync(file);
  const { mode, uid, gid } = statSync(real);
  const stored = readConfig(real);
  writeConfig(real, { ...stored, ...change(stored) }, mode & 0o777);
  if (process.getuid?.() === 0) chownSync(real, uid, gid);
}

/** Stores it where `findConfig` looks, for this user's eyes only, and returns the path. */
export function saveConfig(config: Config): string {
  const file = inConfigFolder('config.json');
  try {
    makeFolders(path.dirname(file), 0o700);
    writeConfig(file, config, 0o600);
  } catch (error) {
    throw new TrueupError('config-unwritable', `Can't write ${file}: ${systemReason(error)}.`);
  }
  return file;
}
