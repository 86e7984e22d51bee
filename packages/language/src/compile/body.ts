import { createHmac } from 'node:crypto';
import { sha256 } from '@trueup/shared/digest';
import { compareText } from '@trueup/shared/json';
import { firstLevel } from '@trueup/shared/level';
import type { BlobRef } from '@trueup/shared/protocol/catalog';
import { checkSize } from '../render/expansion.ts';
import { type Piece, pieceOf } from '../render/piece.ts';
import type { Policy, Site } from '../site/site.ts';
import type { CompiledPolicy, PolicyOutline, RenderedBody } from './compiler.ts';
import type { RenderedDraft } from './draft.ts';
import type { Links } from './linker.ts';

export interface BodyContext {
  site: Site;
  namespace: string;
  saltKey: string | Uint8Array;
}

function linkedPieces(pieces: Piece[], links: Links): Piece[] {
  if (links.dropped.length + links.looping.length === 0) return pieces;
  const [dropped, looping] = [new Set(links.dropped), new Map(links.looping)];
  const kept = (names: readonly string[]): string[] => names.filter((name) => !dropped.has(name));
  return pieces.map((piece) => {
    const [after, notify, message] = [kept(piece.after), kept(piece.notify), looping.get(piece.id)];
    if (message !== undefined) return pieceOf({ ...piece, after, notify, waiting: { kind: 'pending', message } });
    const isSame = after.length + notify.length === piece.after.length + piece.notify.length;
    return isSame ? piece : pieceOf({ ...piece, after, notify });
  });
}

/** Writes the `RenderedPolicy`, out of each resource's JSON, which hosts share. */
export function writeBody(
  { site, namespace, saltKey }: BodyContext,
  policy: Pick<Policy, 'name' | 'place' | 'enforce' | 'confirmWithinMs'>,
  pieces: Piece[],
): { rendered: RenderedBody; types: PolicyOutline['types'] } {
  const [typeNames, blobsByDigest] = [new Set<string>(), new Map<string, BlobRef>()];
  for (const { type, blob, waiting } of pieces) {
    typeNames.add(type);
    if (blob && !waiting) blobsByDigest.set(blob.digest, blob);
  }
  const types = [...typeNames].sort();
  const providers = types.flatMap((type) => site.providers.get(type) ?? []);
  for (const { program } of providers) blobsByDigest.set(program.digest, program);
  const blobs = [...blobsByDigest.values()].sort((a, b) => compareText(a.digest, b.digest));

  const { name, enforce, confirmWithinMs } = policy;
  // A revision from before there were levels must keep its digests.
  const level = site.level > firstLevel ? site.level : undefined;
  const head = JSON.stringify({
    namespace,
    name,
    enforce,
    confirmWithinMs,
    level,
    blobs,
    ...(providers[0] && { providers }),
  });
  // One resource a line, which lets a `BodyReader` parse only those that it has not seen.
  const unsalted = `${head.slice(0, -1)},"resources":[\n${pieces.map(({ json }) => json).join(',\n')}\n]`;
  const sensitive = pieces.some((piece) => piece.sensitive);
  const salt = sensitive ? `,"salt":"${createHmac('sha256', saltKey).update(`${unsalted}}`).digest('hex')}"` : '';
  const body = `${unsalted}${salt}}`;
  checkSize(pieces.length, Buffer.byteLength(body), policy.place);

  const versions = types.map((type) =>
    site.providers.has(type) ? ['custom', 1] : [type, site.types.get(type)?.version],
  );
  return {
    rendered: { digest: sha256(body), body, sensitive, blobs: blobs.map(({ digest }) => digest) },
    types: Object.fromEntries(versions),
  };
}

export function finish(context: BodyContext, draft: RenderedDraft, links: Links): CompiledPolicy {
  const { policy, reads, unmet } = draft;
  const { rendered, types } = writeBody(context, policy, linkedPieces(draft.pieces, links));
  return { policy: policy.name, reads, outcome: 'rendered', rendered, outline: { types, linked: links.linked }, unmet };
}
