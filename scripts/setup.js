// Takes a fresh clone to a built one. It runs before any package is installed, so it imports none.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

function npm(...args) {
  const { status } = spawnSync('npm', args, { stdio: 'inherit' });
  if (status !== 0) process.exit(status ?? 1);
}

function isInstalled(path, { version, optional }) {
  const manifest = `${path}/package.json`;
  return existsSync(manifest) ? JSON.parse(readFileSync(manifest, 'utf8')).version === version : optional;
}

const { packages } = JSON.parse(readFileSync('package-lock.json', 'utf8'));
if (!Object.entries(packages).every(([path, locked]) => path === '' || isInstalled(path, locked))) {
  npm('install', '--no-save', '--include=dev', '--ignore-scripts');
}
npm('run', '--silent', 'build');
