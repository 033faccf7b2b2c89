#!/usr/bin/env bash
# Trains, ships and evaluates the weights in bundles/: train_shipped.sh LIDC_SAMPLE_DIR WORK_DIR [OPTION...]
# LIDC_SAMPLE_DIR holds unpack.py, volumes.csv and paired_cpm.py. Run it in a clone, with .venv active.
# It replaces the weights even by worse ones, and keeps the thresholds: set those again with scripts.ship --threshold.
set -euo pipefail
source_dir=$1 work=$2 options=("${@:3}")
declare -A bundles=(
  [msa]=bundles/msa_nodule_detection [cann]=bundles/cann_nodule_detection [fpr]=bundles/fpr_nodule_classification
)
labelled="'$work/train-cubes','$work/train-scans','$work/pasted-scans'"
taught="$labelled,'$work/taught-scans','$work/taught-pasted-scans'"

train() { # NAME RUN SETS OVERLAY [OPTION...]. Nothing is validated, so a run's weights are its last.
  python -m monai.bundle run training --config_file "['${bundles[$1]}/configs/train.json',$4]" \
    --bundle_root "${bundles[$1]}" --dataset_dir "[$3]" --val_fold -1 --output_dir "$work/$2" "${@:5}" "${options[@]}"
}
teacher() { train "$1" "$1-teacher" "$labelled" "'scripts/teachers/$1.json'" "${@:2}"; }
# A pupil takes those of its teacher's weights that fit, and is not held to them as a fine-tune would be.
pupil() { train "$1" "$1" "$taught" "" --initial_weights "$work/$1-teacher/model_best.pt" --keep_fitting_weights True "${@:2}"; }

marks() { # RUN SETS: that run's marks in the training data
  python -m monai.bundle run evaluating --config_file "['$work/$1/configs/resolved.json','$work/$1/configs/evaluate.json']" \
    --weights "$work/$1/model_best.pt" --dataset_dir "[]" --val_dataset_dir "[$2]" --output_dir "$work/$1-marks"
}

python "$source_dir/unpack.py" "$work/sample"
python -m scripts.prepare_sample "$work/sample" "$source_dir/volumes.csv" "$work"

# First round: from random weights, on the radiologists' labels alone.
teacher msa
teacher cann
marks cann-teacher "$labelled"
teacher fpr --candidates "$work/cann-teacher-marks/candidates.csv"

# Together they label the scans from other scanners.
for name in msa cann; do
  nodules export "$work/$name-teacher" "$work/fpr-teacher" --out "$work/${name}_teacher_detection"
done
python -m scripts.teach "$work/sample" "$work" "$work"/{msa,cann}_teacher_detection

# Second round: each network goes on from its teacher, with those scans too.
pupil msa --mining_interval 750
pupil cann --mining_interval 750
marks msa "$taught"
pupil fpr --candidates "$work/msa-marks/candidates.csv"

for name in msa cann fpr; do
  python -m scripts.ship $name "$source_dir/volumes.csv" "$work/$name"
done
python -m scripts.ship two_stage "$source_dir/volumes.csv" "${bundles[msa]}" "${bundles[fpr]}"
for name in msa cann two_stage; do
  python -m scripts.evaluate_shipped $name "$work/sample" "$source_dir" "$work/$name-figures"
done
