import type { Disk } from './disk.ts';

/** A disk in memory. `beforeWrite` may throw, or give the share of an append that survives a crash. */
export function memoryDisk(files = new Map<string, Buffer>()) {
  const disk = {
    files,
    writes: 0,
    beforeWrite: (): number | undefined => undefined,
    list: async () => [...files.keys()],
    read: async (name: string) => files.get(name),
    async append(name: string, text: string) {
      disk.writes++;
      const share = disk.beforeWrite();
      const added = Buffer.from(text);
      files.set(name, Buffer.concat([files.get(name) ?? Buffer.of(), added.subarray(0, added.length * (share ?? 1))]));
      if (share !== undefined) throw new Error('ENOSPC: no space left on device');
    },
    async replace(name: string, content: string | Uint8Array) {
      disk.writes++;
      const share = disk.beforeWrite();
      if (share === undefined || share === 1) files.set(name, Buffer.from(content));
      if (share !== undefined) throw new Error('ENOSPC: no space left on device');
    },
    remove: async (name: string) => void files.delete(name),
  };
  return disk satisfies Disk;
}
