/** Each value of `facts.os.family`, with the ids in os-release that belong to it. Any other system keeps its own id. */
export const osFamilies: Record<string, string[]> = {
  debian: ['debian', 'ubuntu'],
  redhat: ['rhel', 'fedora', 'centos'],
  suse: ['suse', 'opensuse', 'sles'],
};
