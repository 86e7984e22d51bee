// Runs a CommonJS bundle from the bytecode that the build saved beside it. Node 20 has no such cache of its own.
import { readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { Script } from 'node:vm';
import { crc32 } from 'node:zlib';

const checksumBytes = 4;

const cacheOf = (bundle: string): string => `${bundle}.cache`;

/** V8 refuses the cache of another version, but it compares only the source's length and trusts every byte. */
const checksumOf = (source: Buffer, bytecode: Buffer): number => crc32(bytecode, crc32(source));

function bytecodeFor(bundle: string, source: Buffer): Buffer | undefined {
  try {
    const cache = readFileSync(cacheOf(bundle));
    const bytecode = cache.subarray(checksumBytes);
    return cache.readUInt32BE() === checksumOf(source, bytecode) ? bytecode : undefined;
  } catch {
    return undefined;
  }
}

/** A cache that is missing, damaged or stale costs only time. */
export function runCached(bundle: string): Script {
  const source = readFileSync(bundle);
  const wrapped = `(function (require, __filename, __dirname) {${source}\n})`;
  const script = new Script(wrapped, { filename: bundle, cachedData: bytecodeFor(bundle, source) });
  script.runInThisContext()(createRequire(bundle), bundle, path.dirname(bundle));
  return script;
}

/** V8 compiles a function when it is first called, so the cache is saved after a run. */
export function runAndSaveCache(bundle: string): void {
  const script = runCached(bundle);
  process.on('exit', () => {
    const bytecode = script.createCachedData();
    const checksum = Buffer.alloc(checksumBytes);
    checksum.writeUInt32BE(checksumOf(readFileSync(bundle), bytecode));
    writeFileSync(cacheOf(bundle), Buffer.concat([checksum, bytecode]));
  });
}
