/** Which holds a resume means. A hold must fit each part that is given, so an empty choice means all. */
export interface HoldChoice {
  resource?: string | undefined;
  ids?: string[] | undefined;
  by?: string | undefined;
}

export function isChosen(
  hold: { id: string; resource?: string; by: string },
  { resource, ids, by }: HoldChoice,
): boolean {
  return (
    (resource ?? hold.resource) === hold.resource && (by ?? hold.by) === hold.by && (ids?.includes(hold.id) ?? true)
  );
}
