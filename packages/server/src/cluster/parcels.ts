import { limits } from '@trueup/shared/limits';
import type { Answer, Question } from '../core.ts';

export type Letter =
  { id: string; from: string; host: string; question: Question; timeoutMs: number } | { id: string; answer: Answer };

/** Many hosts are asked about the same policies, so a parcel holds each body once and its letters count into them. */
interface Parcel {
  bodies: string[];
  letters: string[];
}

function mapBodies(letter: Letter, map: (body: string) => string): Letter {
  if (!('question' in letter) || letter.question.type !== 'preview') return letter;
  return { ...letter, question: { ...letter.question, bodies: letter.question.bodies.map(map) } };
}

/** A parcel passes its limit by one letter at most. */
export function packParcels(letters: Letter[]): string[] {
  const parcels: string[] = [];
  for (let next = 0; next < letters.length; ) {
    const places = new Map<string, string>();
    const packed: string[] = [];
    let chars = 0;
    const placeOf = (body: string): string => {
      const known = places.get(body);
      if (known !== undefined) return known;
      const place = String(places.size);
      places.set(body, place);
      chars += body.length;
      return place;
    };
    for (; next < letters.length && chars < limits.parcelChars; next++) {
      const text = JSON.stringify(mapBodies(letters[next] as Letter, placeOf));
      packed.push(text);
      chars += text.length;
    }
    parcels.push(JSON.stringify({ bodies: [...places.keys()], letters: packed } satisfies Parcel));
  }
  return parcels;
}

export function unpackParcel(text: string): Letter[] {
  const { bodies, letters } = JSON.parse(text) as Parcel;
  return letters.map((letter) => mapBodies(JSON.parse(letter) as Letter, (place) => bodies[Number(place)] ?? ''));
}
