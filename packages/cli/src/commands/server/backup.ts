import { createReadStream } from 'node:fs';
import { type FileHandle, open, rename, rm, stat } from 'node:fs/promises';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { backupEnd } from '@trueup/shared/api/http';
import { randomId } from '@trueup/shared/digest';
import { TrueupError } from '@trueup/shared/errors';
import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { deferringSignals } from '../../command-line/stop-signal.ts';
import { printResult } from '../../terminal/output.ts';
import { systemReason } from '../../terminal/wording.ts';

export function define(command: Command): void {
  command
    .description(
      'Save a running server to a file: its store as of one moment, its CA and its master key. Whoever can read the ' +
        'file can be root on every host. An older file of that name is replaced only by a whole backup.',
    )
    .argument('<file>', 'Where to write it.')
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup backup /srv/backups/trueup.gz'))
    .action(async (file: string, flags: JsonFlag) => {
      const client = connect(command);
      const bytes = await deferringSignals((signal) => save(file, client.download('POST /backups', { signal })));
      printResult(flags, { file, bytes }, () => [`Saved ${bytes} bytes to ${file}. It holds the master key.`]);
    });
}

async function isWhole(file: string): Promise<boolean> {
  let tail = Buffer.alloc(0);
  await pipeline(createReadStream(file), createGunzip(), async (chunks: AsyncIterable<Buffer>) => {
    for await (const chunk of chunks) tail = Buffer.concat([tail, chunk]).subarray(-backupEnd.length);
  });
  return tail.toString() === backupEnd;
}

async function flushAndClose(handle: FileHandle): Promise<void> {
  await handle.sync().finally(() => handle.close());
}

async function save(file: string, download: AsyncIterable<Uint8Array>): Promise<number> {
  const draft = path.join(path.dirname(file), `.trueup-backup-${randomId()}`);
  try {
    const existing = await stat(file).catch(() => undefined);
    if (existing?.isFile() === false) throw new TrueupError('not-a-file', `${file} is not a regular file. Name one.`);
    const handle = await open(draft, 'wx', 0o600);
    try {
      for await (const chunk of download) await handle.appendFile(chunk);
    } finally {
      await flushAndClose(handle);
    }
    if (!(await isWhole(draft).catch(() => false))) {
      throw new TrueupError('backup-damaged', `The backup did not arrive whole, so ${file} was left as it was.`);
    }
    await rename(draft, file);
    await flushAndClose(await open(path.dirname(file)));
    return (await stat(file)).size;
  } catch (error) {
    await rm(draft, { force: true }).catch(() => {});
    if (error instanceof TrueupError) throw error;
    throw new TrueupError('backup-unwritable', `Can't write ${file}: ${systemReason(error)}.`);
  }
}
