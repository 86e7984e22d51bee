import { PassThrough } from 'node:stream';
import { expect, test } from 'vitest';
import { readFrames, writeFrame } from './frames.ts';

test.each([1, 2, 5, 6, 7, 300, 10_000])('frames arrive whole from chunks of %i bytes', (size) => {
  const sent = ['a', 'six by', 'x'.repeat(700), 'z'];
  const [written, socket] = [new PassThrough(), new PassThrough()];
  for (const text of sent) writeFrame(written, Buffer.from(text));
  const bytes: Buffer = written.read(written.readableLength);
  const received: string[] = [];
  readFrames(socket, (frame) => received.push(frame.toString()));
  for (let at = 0; at < bytes.length; at += size) socket.emit('data', bytes.subarray(at, at + size));
  expect(received).toEqual(sent);
});
