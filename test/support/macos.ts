const DARWIN = encodeURIComponent("Object.defineProperty(process, 'platform', { value: 'darwin' })");

/** Variables with which Node says that it runs on macOS, and finds no other program. */
export const ON_MACOS = { PATH: '', NODE_OPTIONS: `--import=data:text/javascript,${DARWIN}` };
