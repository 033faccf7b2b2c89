#!/usr/bin/env bash
# Trains, ships and evaluates the weights in bundles/: train_shipped.sh LIDC_SAMPLE_DIR WORK_DIR [OPTION...]
# LIDC_SAMPLE_DIR holds unpack.py, volumes.csv and paired_cpm.py. Run it in a clone, with .venv active.
# It replaces the weights even by worse ones, and keeps the thresholds: set those again with ship.py --threshold.
set -euo pipefail
source_dir=$1 work=$2 options=("${@:3}")
msa=bundles/msa_nodule_detection cann=bundles/cann_nodule_detection fpr=bundles/fpr_nodule_classification
training="['$work/train-cubes','$work/train-scans','$work/pasted-scans']"

train() { # BUNDLE RUN [OPTION...]. Only the last epoch is validated, so validation chooses nothing.
  python -m monai.bundle run training --config_file "$1/configs/train.json" --bundle_root "$1" \
    --dataset_dir "$training" --val_dataset_dir "['$work/val-cubes','$work/val-scans']" --val_interval 999 \
    --output_dir "$work/$2" "${@:3}" "${options[@]}"
}

marks() { # BUNDLE RUN: that run's marks in the training data
  python -m monai.bundle run evaluating --config_file "['$1/configs/train.json','$1/configs/evaluate.json']" \
    --bundle_root "$1" --weights "$work/$2/model_best.pt" --val_dataset_dir "$training" --output_dir "$work/$2-marks"
}

python "$source_dir/unpack.py" "$work/sample"
python -m scripts.prepare_sample "$work/sample" "$source_dir/volumes.csv" "$work"

train $msa msa
train $cann cann
marks $msa msa
marks $cann cann
{ cat "$work/msa-marks/candidates.csv"; tail -n +2 "$work/cann-marks/candidates.csv"; } >"$work/mistakes.csv"
train $fpr fpr --candidates "$work/mistakes.csv"

for name in msa cann fpr; do
  python scripts/ship.py $name "$source_dir/volumes.csv" "$work/$name"
done
python scripts/ship.py two_stage "$source_dir/volumes.csv" $msa $fpr
for name in msa cann two_stage; do
  python -m scripts.evaluate_shipped $name "$work/sample" "$source_dir" "$work/$name-figures"
done
