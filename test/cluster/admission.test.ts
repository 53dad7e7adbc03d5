// One API server serves all parts.
import './admission/policies.ts';
import './admission/port-policy.ts';
import './admission/viewer.ts';
