import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Provider } from '../provider.ts';
import { headerFor, type Program } from './call-program.ts';

/**
 * For `trueup local --check`, which may write nothing in the state folder. What is missing there, be it the program or
 * the provider's own folder, is put in a temporary one for as long as the provider observes.
 */
export function runningUninstalled(
  provider: Provider,
  program: Program,
  contentOf: (digest: string) => Uint8Array | { realPath: string },
): Provider {
  return {
    ...provider,
    async observe(resources, context) {
      const scratch = mkdtempSync(join(tmpdir(), 'trueup-check-'));
      try {
        const { digest } = program.definition.program;
        let path = context.blobs.pathOf(digest);
        if (!existsSync(path)) {
          const content = contentOf(digest);
          path = join(scratch, digest);
          writeFileSync(path, content instanceof Uint8Array ? content : readFileSync(content.realPath));
        }
        const blobs = { pathOf: () => path, keep: context.blobs.keep };
        const hasState = existsSync(headerFor(program, 'observe', context.stateDir).state_dir);
        return await provider.observe(resources, {
          ...context,
          blobs,
          stateDir: hasState ? context.stateDir : scratch,
        });
      } finally {
        rmSync(scratch, { recursive: true, force: true });
      }
    },
  };
}
