import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { sha256 } from '@trueup/shared/digest';
import { expect, onTestFinished, test } from 'vitest';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import { createRunCommand } from '../host/run-command.ts';
import { BlobStore } from '../journal/blob-store.ts';
import { downloadInto } from './blob-download.ts';

const content = randomBytes(100_000);
const blob = { digest: sha256(content), size: content.length };

async function downloading(answer: (request: IncomingMessage, response: ServerResponse) => void) {
  const server = createServer(answer).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  const store = new BlobStore(temporaryFolder(), createRunCommand({ root: '/' }));
  const source = { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`, ca: '', token: 'secret' };
  return {
    download: () => downloadInto(store)([blob, blob], source, new AbortController().signal),
    file: store.pathOf(blob.digest),
    partial: store.partialPathOf(blob.digest),
  };
}

test('a download that broke off resumes where it stopped, and a file that is there is not fetched again', async () => {
  const requests: unknown[] = [];
  let cut = () => {};
  const { download, file, partial } = await downloading(({ url, headers }, response) => {
    requests.push([url, headers.authorization, headers.range]);
    if (headers.range) response.writeHead(206).end(content.subarray(40_000));
    else response.writeHead(200, { 'content-length': content.length }).write(content.subarray(0, 40_000));
    cut = () => response.destroy();
  });

  const first = download();
  await expect.poll(() => statSync(partial).size).toBe(40_000);
  cut();
  await expect(first).rejects.toThrow();
  await download();
  await download();

  expect(readFileSync(file).equals(content)).toBe(true);
  const path = `/agent/v1/blobs/${blob.digest}`;
  expect(requests).toEqual([
    [path, 'Bearer secret', undefined],
    [path, 'Bearer secret', 'bytes=40000-'],
  ]);
});

test('a server that ignores the range still gives the whole file', async () => {
  const { download, file, partial } = await downloading((_request, response) => response.end(content));
  writeFileSync(partial, 'the wrong start');
  await download();
  expect(readFileSync(file).equals(content)).toBe(true);
});

test.each([
  ['other content', Buffer.alloc(content.length), /digest/],
  ['too much content', Buffer.alloc(content.length * 10), /longer than 100000 bytes/],
])('%s is not kept', async (_name, sent, message) => {
  const { download, file } = await downloading((_request, response) => response.end(sent));
  await expect(download()).rejects.toThrow(message);
  expect(existsSync(file)).toBe(false);
});

test("a refusal shows the server's reason", async () => {
  const { download } = await downloading((_request, response) =>
    response.writeHead(403).end(JSON.stringify({ code: 'forbidden', detail: 'It is not in your catalog.' })),
  );
  await expect(download()).rejects.toMatchObject({ code: 'forbidden', message: 'It is not in your catalog.' });
});
