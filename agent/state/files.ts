export const FILES = {
  snapshot: 'snapshot.json',
  previous: 'snapshot.previous.json',
  boot: 'boot.nft',
  disabled: 'disabled',
} as const;
