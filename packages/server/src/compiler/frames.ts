// Messages over a socket, each after its length. Only a process's main thread can use Node's own channel.
import type { Readable, Writable } from 'node:stream';

const headerBytes = 6;

export function writeFrame(socket: Writable, frame: Buffer): void {
  const header = Buffer.alloc(headerBytes);
  header.writeUIntBE(frame.length, 0, headerBytes);
  socket.cork();
  socket.write(header);
  socket.write(frame);
  socket.uncork();
}

export function readFrames(socket: Readable, onFrame: (frame: Buffer) => void): void {
  const header = Buffer.alloc(headerBytes);
  let [target, filled] = [header, 0];
  socket.on('data', (chunk: Buffer) => {
    for (let at = 0; at < chunk.length; ) {
      const copied = chunk.copy(target, filled, at);
      at += copied;
      filled += copied;
      if (filled < target.length) return;
      const complete = target;
      [target, filled] = [complete === header ? Buffer.allocUnsafeSlow(header.readUIntBE(0, headerBytes)) : header, 0];
      if (complete !== header) onFrame(complete);
    }
  });
}
