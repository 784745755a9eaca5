"""What RPC and RE-GCN share: states that evolve over a window of snapshots."""
